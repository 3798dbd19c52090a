#include "compiler/mlir/rewrites/plain_affine.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>

namespace passmill::compiler::portable {
namespace {

bool isSumWithDivision(AffineExpr expression) {
  bool divides = false;
  expression.walk([&](AffineExpr part) {
    divides |= llvm::is_contained(
        {AffineExprKind::Mod, AffineExprKind::FloorDiv, AffineExprKind::CeilDiv}, part.getKind());
  });
  return divides && expression.getKind() == AffineExprKind::Add;
}

Value byTerms(Builder& builder, AffineExpr expression, affine::AffineApplyOp whole) {
  if (!isSumWithDivision(expression)) {
    AffineMap map =
        AffineMap::get(whole.getMap().getNumDims(), whole.getMap().getNumSymbols(), expression);
    SmallVector<Value> operands = whole.getOperands();
    affine::canonicalizeMapAndOperands(&map, &operands);
    return affine::AffineApplyOp::create(builder, map, operands);
  }
  const Value left = byTerms(builder, cast<AffineBinaryOpExpr>(expression).getLHS(), whole);
  return arith::AddIOp::create(
      builder, left, byTerms(builder, cast<AffineBinaryOpExpr>(expression).getRHS(), whole));
}

}  // namespace

LogicalResult makeAffinePlain(Operation* function) {
  function->walk([](affine::AffineApplyOp apply) {
    if (!isSumWithDivision(apply.getMap().getResult(0))) return;
    Builder builder(apply.getLoc(), apply);
    apply.replaceAllUsesWith(byTerms(builder, apply.getMap().getResult(0), apply));
    apply.erase();
  });
  ConversionTarget target(*function->getContext());
  target.markUnknownOpDynamicallyLegal([](Operation* op) {
    return !isa_and_present<affine::AffineDialect>(op->getDialect()) ||
           isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp,
               affine::AffineDelinearizeIndexOp, affine::AffineLinearizeIndexOp>(op);
  });
  RewritePatternSet patterns(function->getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  return applyPartialConversion(function, target, std::move(patterns));
}

}  // namespace passmill::compiler::portable
