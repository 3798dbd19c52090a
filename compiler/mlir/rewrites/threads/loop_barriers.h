#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Orders a mapped loop in a kernel against what comes before and after it: a barrier stands on each
// side on which another thread may touch one of its elements. Every thread must reach the loop.
// `ends_in_barrier` tells the loops whose lowering brings one.
void separateFromNeighbours(scf::ParallelOp loop, function_ref<bool(Operation*)> ends_in_barrier);

}  // namespace passmill::compiler::portable
