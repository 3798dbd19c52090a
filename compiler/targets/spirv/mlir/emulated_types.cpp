#include "compiler/targets/spirv/mlir/emulated_types.h"

#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/rewrites/numbers/small_floats.h"

namespace passmill::compiler::portable {
namespace {

Type carrierOf(Type type) {
  if (!isEmulated(type)) return type;
  if (type.isInteger()) return workingType(type);
  return carrierOf(IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()));
}

// A loop compares and adds.
void widenCounter(scf::ForOp counted) {
  Value counter = counted.getInductionVar();
  const Type type = counter.getType();
  if (!isEmulated(type) && !type.isInteger(1)) return;
  Builder builder(counted.getLoc(), counted);
  counter.setType(workingType(type));
  for (OpOperand& bound : counted->getOpOperands().take_front(counted.getNumControlOperands())) {
    bound.set(Number(builder, bound.get())
                  .resized(counter.getType().getIntOrFloatBitWidth(), !counted.getUnsignedCmp()));
  }
  builder.setInsertionPointToStart(counted.getBody());
  auto narrow = arith::TruncIOp::create(builder, type, counter);
  counter.replaceAllUsesExcept(narrow, narrow);
}

// An operation whose meaning depends on the types that it had.
struct Cast {
  Operation* op;
  Type from;
  Type to;
};

Value carriedConstant(Builder& builder, arith::ConstantOp constant) {
  const auto real = dyn_cast<FloatAttr>(constant.getValue());
  const APInt bits =
      real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(constant.getValue()).getValue();
  const Type type = constant.getType();
  return arith::ConstantIntOp::create(builder, type, bits.zext(type.getIntOrFloatBitWidth()));
}

Value carried(Builder& builder, const Cast& cast) {
  if (auto constant = dyn_cast<arith::ConstantOp>(cast.op))
    return carriedConstant(builder, constant);
  Number x(builder, cast.op->getOperand(0));
  const Type type = carrierOf(cast.to);
  if (isa<arith::BitcastOp>(cast.op)) return x.type() == type ? x : x.to<arith::BitcastOp>(type);
  const bool is_signed = isa<arith::ExtSIOp>(cast.op);
  if (is_signed && isEmulated(cast.from)) {
    const Number spare = x.like(x.width() - cast.from.getIntOrFloatBitWidth());
    x = (x << spare).apply<arith::ShRSIOp>(Value(spare));
  }
  x = x.resized(type.getIntOrFloatBitWidth(), is_signed);
  if (!isEmulated(cast.to) || isa<arith::ExtUIOp>(cast.op)) return x;
  return x & llvm::maskTrailingOnes<uint64_t>(cast.to.getIntOrFloatBitWidth());
}

}  // namespace

bool isSpirvScalar(Type type) {
  if (type.isInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return type.isIndex() || type.isF16() || type.isF32() || type.isF64();
}

bool isEmulated(Type type) {
  return type.isBF16() || isSmallFloat(type) ||
         (type.isSignlessInteger() && !isSpirvScalar(type) && type.getIntOrFloatBitWidth() > 0 &&
          type.getIntOrFloatBitWidth() < 64);
}

Type workingType(Type integer) {
  return IntegerType::get(integer.getContext(), integer.getIntOrFloatBitWidth() > 32 ? 64 : 32);
}

void replaceEmulatedTypes(Operation* root) {
  root->walk(widenCounter);
  const auto isUsable = [](Type type) { return isEmulated(type) || isSpirvScalar(type); };
  SmallVector<Cast> casts;
  root->walk([&](Operation* op) {
    if (!isa<arith::ConstantOp, arith::BitcastOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
            op))
      return;
    const Type to = op->getResult(0).getType();
    const Type from = op->getNumOperands() > 0 ? op->getOperand(0).getType() : to;
    if ((isEmulated(from) || isEmulated(to)) && isUsable(from) && isUsable(to))
      casts.push_back({op, from, to});
  });
  root->walk([](Block* block) {
    for (Value argument : block->getArguments()) argument.setType(carrierOf(argument.getType()));
    for (Operation& op : *block) {
      for (Value result : op.getResults()) result.setType(carrierOf(result.getType()));
      auto function = dyn_cast<FunctionOpInterface>(op);
      if (!function || !isa<FunctionType>(function.getFunctionType())) continue;
      function.setType(FunctionType::get(
          op.getContext(), llvm::map_to_vector(function.getArgumentTypes(), carrierOf),
          llvm::map_to_vector(function.getResultTypes(), carrierOf)));
    }
  });
  for (const Cast& cast : casts) {
    Builder builder(cast.op->getLoc(), cast.op);
    cast.op->getResult(0).replaceAllUsesWith(carried(builder, cast));
    cast.op->erase();
  }
}

}  // namespace passmill::compiler::portable
