// What sort of computation a fold is, which decides how threads can share it.
#pragma once

#include "compiler/mlir/arrays/nest.h"

namespace passmill::compiler::portable::arrays {

// A fold whose iterations may be combined in any order: next = combine(state, term).
struct Reduction {
  Expr fold;
  Expr term;
  Expr identity;

  // Nothing for any other fold.
  static std::optional<Reduction> match(Graph& graph, Expr fold);
  [[nodiscard]] Expr combine(Graph& graph, Expr a, Expr b) const;
};

// A fold like a matrix product: each of its loads lacks the rows' axes or the columns'. So a tile
// of results can share them.
struct Contraction {
  Expr fold;
  Exprs rows;
  Exprs columns;

  // Nothing for any other fold, or if there is too little to share.
  static std::optional<Contraction> match(Graph& graph, Expr fold);
};

}  // namespace passmill::compiler::portable::arrays
