// A host function's values as expressions of its arguments. compiler.proto has the grammar.
#pragma once

#include "compiler/mlir/analysis/plan_term.h"
#include "compiler/mlir/buffer_layout.h"

namespace passmill::compiler::portable {

// Each operation has the width and the sign that it has in MLIR. A text is empty if the value
// cannot be expressed.
class PlanExpressions {
 public:
  explicit PlanExpressions(unsigned index_bits) : index_bits_(index_bits) {}

  void name(Value buffer, std::string text) { terms_[buffer] = {.text = std::move(text)}; }

  // An integer is signed, except that an i1 is 0 or 1.
  std::string ofArgument(Value value);
  // For a number of blocks, threads or bytes, which is never near 2^63.
  Term ofSize(Value value);
  Term of(Value buffer, Unknown unknown);

  // Whether a plan can state an integer, with room left for sizes that are made of it.
  bool canState(Value value);

 private:
  [[nodiscard]] unsigned bitsOf(Type type) const;
  Term bits(Value value);
  Term signedValue(Value value);
  Term unsignedValue(Value value);
  Term compute(Value value);
  Term computeSigned(Operation* op);
  Term computeUnsigned(Operation* op);
  Term computeBitwise(Operation* op);
  Term compare(arith::CmpIOp op);
  Term of(AffineExpr expression, AffineMap map, ValueRange operands);

  unsigned index_bits_;
  DenseMap<Value, Term> terms_;
};

}  // namespace passmill::compiler::portable
