// A function's numbers, shapes and views, as expressions.
#pragma once

#include "compiler/mlir/arrays/expression.h"

namespace passmill::compiler::portable::arrays {

struct Element {
  Buffer* buffer;
  Exprs indices;
};

// Whatever cannot be said as an expression is null.
class Values {
 public:
  Values(Graph& graph, func::FuncOp function, unsigned index_bits)
      : graph_(graph), function_(function), index_bits_(index_bits) {}

  // Whether `of` needs nothing of this operation but its operands.
  static bool isPlain(Operation* op);

  Expr of(Value value);
  Expr of(OpFoldResult value);
  std::optional<Exprs> of(ValueRange values);
  void define(Value value, Expr expr) { values_[value] = expr; }

  Expr sizeOf(Value view, int64_t dimension);
  // Whether it is known not to be negative.
  [[nodiscard]] bool isSize(Expr expr) const;
  std::optional<Element> locate(Value view, ValueRange indices);
  Buffer* bufferOf(Value root);

  // From now on the two are one expression, if either is an argument or its size. It must come
  // before any `define` or `bufferOf`.
  void equate(Expr a, Expr b);

 private:
  Expr compute(Value value);
  Expr computeResult(OpResult result);
  Expr of(AffineExpr expression, ArrayRef<Expr> operands, unsigned dimensions);
  Expr leaf(Node node);
  Expr layoutOf(Value argument, int64_t known, int64_t number);
  std::optional<Exprs> shapeOf(Value view, ArrayRef<int64_t> dimensions);
  Expr computeSize(Value view, int64_t dimension);
  std::optional<Exprs> inSource(Operation* view, ArrayRef<Expr> indices);
  std::optional<Exprs> inSource(memref::SubViewOp view, ArrayRef<Expr> indices);
  std::optional<Buffer> describe(Value root);

  Graph& graph_;
  func::FuncOp function_;
  unsigned index_bits_;
  DenseMap<Value, Expr> values_;
  DenseMap<Value, Buffer*> buffers_;
  DenseMap<Expr, Expr> equals_;
  DenseSet<Expr> sizes_;
};

}  // namespace passmill::compiler::portable::arrays
