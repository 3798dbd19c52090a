// A nest is a set of stores that one kernel can make, in any order of their elements. Every load in
// it reads what memory held before the nest.
//
// Its axes are of two sorts. A softmax over rows, y[i, j] = exp(x[i, j] - m[i]) / s[i], where m and
// s are folds, has the outer axis i and the inner axis j:
//
//   outer axes  Those of the folds' results, which all the stores have too. One value of each of
//               them is a row, and rows have nothing to do with each other.
//   inner axes  The others of a store, and those that a fold binds. They run along a row.
#pragma once

#include "compiler/mlir/arrays/expression.h"

namespace passmill::compiler::portable::arrays {

struct Store {
  Buffer* buffer;
  Exprs indices;
  Expr value;
  // It is made once for each value of these axes.
  Exprs domain = {};

  bool operator==(const Store& other) const = default;
  [[nodiscard]] Store replaced(Substitution& substitution) const;
};

struct Nest {
  // The operation of the function at whose place it runs.
  Operation* place;
  SmallVector<Store, 1> stores = {};

  // The stores' indices and values.
  [[nodiscard]] Exprs roots() const;
  [[nodiscard]] Exprs all(Node::Kind kind) const;
  // That it reads or writes. The function's arguments come first, in their order.
  [[nodiscard]] SmallVector<Buffer*> buffers() const;
  [[nodiscard]] bool writes(const Buffer* buffer) const;
  [[nodiscard]] Exprs outerAxes() const;
  [[nodiscard]] bool hasInnerStores() const;
  [[nodiscard]] Nest replaced(Substitution& substitution) const;
};

// A function, as what it does in order. A step is a nest, or else an operation that stays as it is,
// and may read and write every pinned buffer.
struct Step {
  Nest nest;
  bool opaque = false;
};

// Whether a kernel can be written for it. That depends on where its folds are, and on how it uses a
// buffer that it both reads and writes.
bool canBeKernel(const Nest& nest);

// Whether the store sets each element of its buffer exactly once.
bool covers(Graph& graph, const Store& store);
// For such a store, the values of its domain's axes at which it sets this element.
Exprs pointOf(Graph& graph, const Store& store, ArrayRef<Expr> indices);

// An element's distance from the start of its buffer.
Expr addressOf(Graph& graph, const Buffer& buffer, ArrayRef<Expr> indices);

}  // namespace passmill::compiler::portable::arrays
