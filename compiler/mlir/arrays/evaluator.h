// From expressions back to operations.
#pragma once

#include "compiler/mlir/arrays/expression.h"

namespace passmill::compiler::portable::arrays {

// Builds an expression at the builder's insertion point, unless it has done so in that block or in
// one around it. So the insertion point may enter and leave regions, but must not move backwards.
//
// This class builds the host's values. There must be no axes, states or folds left.
class Evaluator {
 public:
  explicit Evaluator(Builder& builder) : builder_(builder) {}
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  Value evaluate(Expr expr);
  SmallVector<Value> evaluate(ArrayRef<Expr> exprs);

 protected:
  virtual Value build(Expr expr);
  Value buildArithmetic(Expr expr, arith::IntegerOverflowFlags flags);
  void remember(Expr expr, Value value) { values_[expr] = value; }
  [[nodiscard]] bool remembers(Expr expr) const;

 private:
  Builder& builder_;
  DenseMap<Expr, Value> values_;
};

// Whether a launch plan can state it.
bool isPlannable(Expr expr, unsigned index_bits);

}  // namespace passmill::compiler::portable::arrays
