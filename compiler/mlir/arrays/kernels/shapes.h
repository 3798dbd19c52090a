// The shapes of kernel that a nest can get. Each takes a flat nest.
#pragma once

#include "compiler/mlir/arrays/kernels/writer.h"
#include "compiler/mlir/arrays/reductions.h"

namespace passmill::compiler::portable::arrays {

// No folds, and one domain. Threads follow each other through the first store's memory.
void writeElementwise(Host& host, const Nest& nest);

// The same, if a load runs across the stores. A square tile of it passes through workgroup memory.
// False if there is no such load.
bool writeTransposing(Host& host, const Nest& nest);

// One fold, and no inner stores. A block makes a tile of results.
void writeContraction(Host& host, const Nest& nest, const Contraction& product);

// Any nest. A team of threads makes each row. If `part` is one of the stores' axes, the folds'
// iterations are dealt out among its values.
void writeRows(Host& host, const Nest& nest, Expr part = nullptr);

// A nest whose rows are too few to keep a device busy, as two: the first reduces parts of each row
// into a temporary, and the second combines the parts. Neither is flat, nor is the argument.
struct SplitNest {
  Nest parts;
  Expr part;
  Nest rest;
};
std::optional<SplitNest> splitRows(Graph& graph, const Nest& nest, const Machine& machine);

}  // namespace passmill::compiler::portable::arrays
