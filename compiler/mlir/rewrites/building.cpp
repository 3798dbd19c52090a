#include "compiler/mlir/rewrites/building.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>

namespace passmill::compiler::portable {
namespace {

// An index may have only 32 bits, so a loop of a wider type keeps that.
Type arithmeticTypeFor(Value bound) {
  const auto integer = dyn_cast<IntegerType>(bound.getType());
  return integer && integer.getWidth() > 32 ? Type(integer) : IndexType::get(bound.getContext());
}

Value convert(Builder& builder, OpFoldResult value, Type type) {
  if (type.isIndex()) return asIndex(builder, value);
  const Value given = isa<Value>(value) ? cast<Value>(value) : asIndex(builder, value);
  if (given.getType() == type) return given;
  return builder.createOrFold<arith::IndexCastOp>(type, given);
}

}  // namespace

Value indexConstant(Builder& builder, int64_t value) {
  return arith::ConstantIndexOp::create(builder, value);
}

Value asIndex(Builder& builder, OpFoldResult value) {
  if (const std::optional<int64_t> constant = getConstantIntValue(value)) {
    return indexConstant(builder, *constant);
  }
  return getValueOrCreateCastToIndexLike(builder, builder.getLoc(), builder.getIndexType(),
                                         cast<Value>(value));
}

Value readId(Builder& builder, Id id) {
  const auto axis = static_cast<gpu::Dimension>(id % kThreadX);
  if (id < kThreadX) return gpu::BlockIdOp::create(builder, axis);
  return gpu::ThreadIdOp::create(builder, axis);
}

Value isLess(Builder& builder, Value a, Value b) {
  return builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, a, b);
}

Value isZero(Builder& builder, Value index) {
  return builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, index,
                                             indexConstant(builder, 0));
}

Value both(Builder& builder, Value a, Value b) {
  if (!a || !b) return a ? a : b;
  return builder.createOrFold<arith::AndIOp>(a, b);
}

Value idsAreZero(Builder& builder, IdSet ids) {
  Value all;
  for (Id id = 0; id < kIdCount; ++id) {
    if (ids[id]) all = both(builder, all, isZero(builder, readId(builder, id)));
  }
  return all;
}

Value tripCountOf(Builder& builder, OpFoldResult lower, OpFoldResult upper, OpFoldResult step) {
  const auto given = dyn_cast<Value>(upper);
  const Type type = given ? arithmeticTypeFor(given) : builder.getIndexType();
  const Value first = convert(builder, lower, type);
  const Value end = builder.createOrFold<arith::MaxSIOp>(convert(builder, upper, type), first);
  const Value span = builder.createOrFold<arith::SubIOp>(end, first);
  return asIndex(builder,
                 builder.createOrFold<arith::CeilDivUIOp>(span, convert(builder, step, type)));
}

Value variableAt(Builder& builder, const MappedLoop::Dimension& dimension, Value iteration) {
  const Type type = arithmeticTypeFor(dimension.variable);
  const Value step = convert(builder, dimension.step, type);
  const Value distance =
      builder.createOrFold<arith::MulIOp>(convert(builder, iteration, type), step);
  return convert(
      builder,
      builder.createOrFold<arith::AddIOp>(distance, convert(builder, dimension.lower, type)),
      dimension.variable.getType());
}

SmallVector<Value> branch(Builder& builder, Value condition, ValueRange otherwise,
                          function_ref<SmallVector<Value>()> then) {
  if (!condition) return then();
  auto op = scf::IfOp::create(builder, otherwise.getTypes(), condition, /*addThenBlock=*/true,
                              /*addElseBlock=*/!otherwise.empty());
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(op.thenBlock());
  const SmallVector<Value> results = then();
  scf::YieldOp::create(builder, results);
  if (!otherwise.empty()) {
    builder.setInsertionPointToStart(op.elseBlock());
    scf::YieldOp::create(builder, otherwise);
  }
  return op.getResults();
}

SmallVector<Value> loop(Builder& builder, Value lower, Value upper, Value step, ValueRange carried,
                        function_ref<SmallVector<Value>(Value, ValueRange)> body) {
  auto op = scf::ForOp::create(builder, lower, upper, step, carried,
                               [](OpBuilder&, Location, Value, ValueRange) {});
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(op.getBody());
  const SmallVector<Value> results = body(op.getInductionVar(), op.getRegionIterArgs());
  scf::YieldOp::create(builder, results);
  return op.getResults();
}

SmallVector<Value> inlineCopy(Builder& builder, Block& block, ValueRange arguments) {
  IRMapping values;
  values.map(block.getArguments(), arguments);
  for (Operation& op : block.without_terminator()) builder.clone(op, values);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value yielded) { return values.lookupOrDefault(yielded); });
}

Value copyComputation(OpBuilder& builder, Value value, IRMapping& copies) {
  Operation* op = value.getDefiningOp();
  if (op != nullptr && !copies.contains(value)) {
    for (const Value operand : op->getOperands()) copyComputation(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

scf::IfOp guard(ArrayRef<Operation*> ops, Value condition) {
  Operation* last = ops.back();
  Block* block = last->getBlock();
  const auto isUsedLater = [&](OpOperand& use) {
    Operation* user = block->findAncestorOpInBlock(*use.getOwner());
    return user != nullptr && last->isBeforeInBlock(user);
  };
  SmallVector<Value> escaping;
  SmallVector<SmallVector<OpOperand*>> later_uses;
  for (Operation* op : ops) {
    for (const Value result : op->getResults()) {
      SmallVector<OpOperand*> uses;
      for (OpOperand& use : result.getUses()) {
        if (isUsedLater(use)) uses.push_back(&use);
      }
      if (uses.empty()) continue;
      escaping.push_back(result);
      later_uses.push_back(std::move(uses));
    }
  }

  Builder builder(ops.front()->getLoc(), last->getNextNode());
  const SmallVector<Value> unused = llvm::map_to_vector(escaping, [&](Value value) -> Value {
    // canonicalize joins nested conditions with arith.andi, which one poison operand would poison.
    if (getElementTypeOrSelf(value).isSignlessIntOrIndexOrFloat() &&
        !isa<BaseMemRefType>(value.getType()))
      return arith::ConstantOp::create(builder, builder.getZeroAttr(value.getType()));
    return ub::PoisonOp::create(builder, value.getType());
  });
  const SmallVector<Value> results = branch(builder, condition, unused, [&] {
    for (Operation* op : ops)
      op->moveBefore(builder.getInsertionBlock(), builder.getInsertionBlock()->end());
    builder.setInsertionPointToEnd(builder.getInsertionBlock());
    return escaping;
  });
  for (const auto [uses, result] : llvm::zip(later_uses, results)) {
    for (OpOperand* use : uses) use->set(result);
  }
  return cast<scf::IfOp>(last->getParentOp());
}

}  // namespace passmill::compiler::portable
