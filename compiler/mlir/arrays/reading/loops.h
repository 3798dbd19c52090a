// Reads a loop nest by running it once, on expressions.
//
// A loop's body leaves a list of stores. When the loop ends, a store whose element differs from one
// iteration to the next gets the loop's axis. One whose element stays the same becomes a fold, and
// the loads of that element become its state. Anything else, such as a load of an element that
// another iteration stores, makes the whole nest unreadable.
#pragma once

#include "compiler/mlir/arrays/nest.h"
#include "compiler/mlir/arrays/reading/values.h"

namespace passmill::compiler::portable::arrays {

// On an scf.for: its iterations may be combined in any order, as those of a linalg reduction.
inline constexpr StringLiteral kAnyOrderAttribute = "passmill.any_order";

// `op` is a loop without results or a store, at the top of its function. Different arguments are
// taken not to overlap.
std::optional<Nest> readNest(Graph& graph, Values& values, Operation* op, unsigned index_bits);

// A load at the top of the function, as a nest that copies the element to a buffer of its own. The
// load's result then stands for that copy.
std::optional<Nest> readScalar(Graph& graph, Values& values, memref::LoadOp load);

}  // namespace passmill::compiler::portable::arrays
