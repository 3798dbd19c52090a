#include "compiler/mlir/arrays/evaluator.h"

#include <mlir/Dialect/Affine/Utils.h>

#include "compiler/mlir/analysis/plan_expressions.h"

namespace passmill::compiler::portable::arrays {

bool Evaluator::remembers(Expr expr) const {
  Value value = values_.lookup(expr);
  if (!value) return false;
  for (Block* block = builder_.getInsertionBlock(); block != nullptr;) {
    if (block == value.getParentBlock()) return true;
    block = block->getParentOp() != nullptr ? block->getParentOp()->getBlock() : nullptr;
  }
  return false;
}

Value Evaluator::evaluate(Expr expr) {
  if (!remembers(expr)) remember(expr, build(expr));
  return values_.lookup(expr);
}

SmallVector<Value> Evaluator::evaluate(ArrayRef<Expr> exprs) {
  return llvm::map_to_vector(exprs, [&](Expr expr) { return evaluate(expr); });
}

Value Evaluator::build(Expr expr) {
  switch (expr->kind) {
    case kConstant:
      return arith::ConstantOp::create(builder_, expr->constant);
    case kArgument:
    case kValue:
      return expr->value;
    case kLayout: {
      // After the base and the offset come the sizes, and then the strides.
      const int64_t dimension = expr->number - 2;
      if (dimension >= 0 && dimension < cast<MemRefType>(expr->value.getType()).getRank())
        return memref::DimOp::create(builder_, expr->value, dimension);
      return memref::ExtractStridedMetadataOp::create(builder_, expr->value)
          ->getResult(expr->number);
    }
    case kOp: {
      const SmallVector<Value> operands = evaluate(expr->operands);
      // Its operands may no longer be what the affine dialect calls dimensions and symbols.
      if (auto apply = dyn_cast<affine::AffineApplyOp>(expr->op)) {
        const unsigned dimensions = apply.getMap().getNumDims();
        return affine::expandAffineExpr(builder_, apply.getLoc(), apply.getMap().getResult(0),
                                        ValueRange(operands).take_front(dimensions),
                                        ValueRange(operands).drop_front(dimensions));
      }
      Operation* copy = builder_.clone(*expr->op);
      copy->setOperands(operands);
      return copy->getResult(expr->number);
    }
    case kIf: {
      auto choice = scf::IfOp::create(builder_, expr->type, evaluate(expr->operands[0]),
                                      /*withElseRegion=*/true);
      const OpBuilder::InsertionGuard restore(builder_);
      for (auto [region, value] : llvm::zip(choice->getRegions(), drop_begin(expr->operands))) {
        builder_.setInsertionPointToEnd(&region.front());
        scf::YieldOp::create(builder_, evaluate(value));
      }
      return choice.getResult(0);
    }
    default:
      // The host multiplies sizes, and the promise keeps the plan's expressions short.
      return buildArithmetic(expr, arith::IntegerOverflowFlags::nsw);
  }
}

Value Evaluator::buildArithmetic(Expr expr, arith::IntegerOverflowFlags flags) {
  const Value a = evaluate(expr->operands[0]);
  const Value b = evaluate(expr->operands[1]);
  switch (expr->kind) {
    case kAdd:
      return arith::AddIOp::create(builder_, a, b);
    case kMul:
      return arith::MulIOp::create(builder_, a, b, flags);
    case kDiv:
      return arith::DivUIOp::create(builder_, a, b);
    case kRem:
      return arith::RemUIOp::create(builder_, a, b);
    case kMin:
      return arith::MinSIOp::create(builder_, a, b);
    case kMax:
      return arith::MaxSIOp::create(builder_, a, b);
    default:
      llvm::report_fatal_error("an expression with an axis, a state or a fold has no value");
  }
}

bool isPlannable(Expr expr, unsigned index_bits) {
  if (expr->is(kConstant) || expr->is(kLayout)) return true;
  if (!expr->isFixed()) return false;
  Block trial;
  Builder builder(UnknownLoc::get(expr->type.getContext()), expr->type.getContext());
  builder.setInsertionPointToEnd(&trial);
  return PlanExpressions(index_bits).canState(Evaluator(builder).evaluate(expr));
}

}  // namespace passmill::compiler::portable::arrays
