#include "compiler/mlir/rewrites/reductions/combiners.h"

#include <mlir/Dialect/GPU/Utils/GPUUtils.h>

#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

// Null unless the region is one operation on its two arguments, with an identity for every value.
TypedAttr knownIdentity(Region& region) {
  Block& body = region.front();
  Operation& op = body.front();
  if (body.getOperations().size() != 2 || op.getNumOperands() != 2 ||
      op.getOperand(0) == op.getOperand(1) ||
      !llvm::all_of(
          op.getOperands(),
          [&](Value operand) { return llvm::is_contained(body.getArguments(), operand); }) ||
      body.back().getOperand(0).getDefiningOp() != &op) {
    return {};
  }
  return identityOf(&op);
}

}  // namespace

TypedAttr identityOf(Operation* op) {
  const Type type = op->getResult(0).getType();
  // The narrower kinds may have no -0, infinity or NaN.
  if (isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 16) return {};
  // Adding +0 would turn a sum of -0 into +0.
  if (isa<arith::AddFOp>(op) && isa<FloatType>(type)) return FloatAttr::get(type, -0.0);
  if (!type.isIntOrFloat()) return {};
  // For these, even infinity would replace a NaN.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op)) {
    return FloatAttr::get(type, APFloat::getNaN(cast<FloatType>(type).getFloatSemantics()));
  }
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op)) {
    return FloatAttr::get(type, APFloat::getInf(cast<FloatType>(type).getFloatSemantics(),
                                                /*Negative=*/isa<arith::MaximumFOp>(op)));
  }
  if (!isa<arith::AddIOp, arith::MulIOp, arith::MulFOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp,
           arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp, arith::MaxUIOp>(op)) {
    return {};
  }
  return arith::getNeutralElement(op).value_or(TypedAttr());
}

void dropPromises(Operation* op) {
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
      flagged && flagged.getFastMathFlagsAttr()) {
    const arith::FastMathFlags kept =
        bitEnumClear(flagged.getFastMathFlagsAttr().getValue(),
                     arith::FastMathFlags::nnan | arith::FastMathFlags::ninf);
    op->setAttr(flagged.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op->getContext(), kept));
  }
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    op->setAttr(
        flagged.getIntegerOverflowAttrName(),
        arith::IntegerOverflowFlagsAttr::get(op->getContext(), arith::IntegerOverflowFlags::none));
  }
}

Combiner combinerOf(gpu::AllReduceOperation kind) {
  return [kind](Builder& builder, ValueRange a, ValueRange b) -> SmallVector<Value> {
    return {vector::makeArithReduction(builder, builder.getLoc(), gpu::convertReductionKind(kind),
                                       a[0], b[0])};
  };
}

Combiner combinerOf(Value result, Value a, Value b) {
  a.getParentRegion()->walk(dropPromises);
  return [=](Builder& builder, ValueRange left, ValueRange right) {
    IRMapping values;
    values.map(a, left[0]);
    values.map(b, right[0]);
    return SmallVector<Value>{copyComputation(builder, result, values)};
  };
}

Combiner combinerOf(Region& region) {
  region.walk(dropPromises);
  return [&region](Builder& builder, ValueRange a, ValueRange b) {
    return inlineCopy(builder, region.front(), {a[0], b[0]});
  };
}

Combiner combinerOf(scf::ParallelOp loop) {
  return combinerOf(cast<scf::ReduceOp>(loop.getBody()->getTerminator()));
}

Combiner combinerOf(scf::ReduceOp reduce) {
  return [reduce](Builder& builder, ValueRange a, ValueRange b) {
    SmallVector<Value> combined;
    for (auto [region, left, right] : llvm::zip(reduce->getRegions(), a, b)) {
      combined.append(combinerOf(region)(builder, left, right));
    }
    return combined;
  };
}

Combiner ifPresent(Combiner combine) {
  return [combine = std::move(combine)](Builder& builder, ValueRange a, ValueRange b) {
    SmallVector<Value> either;
    for (const auto [left, right] : llvm::zip(a.drop_back(), b.drop_back())) {
      either.push_back(arith::SelectOp::create(builder, a.back(), left, right));
    }
    SmallVector<Value> combined = branch(builder, both(builder, a.back(), b.back()), either, [&] {
      return combine(builder, a.drop_back(), b.drop_back());
    });
    combined.push_back(arith::OrIOp::create(builder, a.back(), b.back()));
    return combined;
  };
}

SmallVector<Value> identityOf(Builder& builder, scf::ParallelOp loop) {
  const auto given = loop->getAttrOfType<ArrayAttr>(kIdentityAttribute);
  SmallVector<TypedAttr> identities;
  for (auto [index, region] : llvm::enumerate(loop.getBody()->getTerminator()->getRegions())) {
    const auto stated =
        given && index < given.size() ? dyn_cast<TypedAttr>(given[index]) : TypedAttr();
    identities.push_back(stated && stated.getType() == loop.getResult(index).getType()
                             ? stated
                             : knownIdentity(region));
    if (!identities.back()) return {};
  }
  return llvm::map_to_vector(identities, [&](TypedAttr value) -> Value {
    return arith::ConstantOp::create(builder, value);
  });
}

}  // namespace passmill::compiler::portable
