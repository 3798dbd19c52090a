// The order of the work on one row of a nest.
#pragma once

#include "compiler/mlir/arrays/kernels/teams.h"

namespace passmill::compiler::portable::arrays {

// One pass along the row, which computes either folds or stores.
struct Sweep {
  Expr axis;
  Exprs folds = {};
  Nest stores = {};
};

// A nest whose outer axes have become one, and whose inner axes have become one for each length.
// Where a fold's result is used, its first state stands for it.
struct RowPlan {
  Expr row = nullptr;
  // First the folds that need no other's result, then those that need only these, and so on.
  SmallVector<Sweep> sweeps;
  // Made once for a row.
  Nest outer_stores = {};
  // Which of how many parts of the folds the row is for. Null if it has them whole.
  Expr part = nullptr;
  Expr parts = nullptr;
};

RowPlan planRow(Graph& graph, const Nest& nest, const Rows& rows, Expr part);

}  // namespace passmill::compiler::portable::arrays
