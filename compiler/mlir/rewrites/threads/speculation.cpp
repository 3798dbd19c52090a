#include "compiler/mlir/rewrites/threads/speculation.h"

#include <mlir/Dialect/Index/IR/IndexOps.h>

namespace passmill::compiler::portable {
namespace {

// Their positions among the operands.
SmallVector<unsigned> divisorsOf(Operation* op) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp, arith::CeilDivUIOp,
          arith::FloorDivSIOp, arith::RemSIOp, arith::RemUIOp, index::DivSOp, index::DivUOp,
          index::CeilDivSOp, index::CeilDivUOp, index::FloorDivSOp, index::RemSOp, index::RemUOp>(
          op)) {
    return {1};
  }
  SmallVector<unsigned> positions;
  if (!isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op)) return positions;
  const AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  for (const AffineExpr result : map.getResults()) {
    result.walk([&](AffineExpr part) {
      const auto binary = dyn_cast<AffineBinaryOpExpr>(part);
      if (!binary || part.getKind() == AffineExprKind::Add || part.getKind() == AffineExprKind::Mul)
        return;
      if (const auto symbol = dyn_cast<AffineSymbolExpr>(binary.getRHS()))
        positions.push_back(map.getNumDims() + symbol.getPosition());
    });
  }
  return positions;
}

}  // namespace

Value nonZero(Builder& builder, Value number) {
  if (getConstantIntValue(number).value_or(0) != 0) return number;
  const Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(number.getType()));
  const Value one = arith::ConstantOp::create(builder, builder.getOneAttr(number.getType()));
  const Value is_zero = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, number, zero);
  return arith::SelectOp::create(builder, is_zero, one, number);
}

void avoidDivisionByZero(Operation* op) {
  Builder builder(op->getLoc(), op);
  for (const unsigned position : divisorsOf(op))
    op->setOperand(position, nonZero(builder, op->getOperand(position)));
}

}  // namespace passmill::compiler::portable
