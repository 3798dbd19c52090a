#pragma once

#include "compiler/mlir/analysis/divergence.h"

namespace passmill::compiler::portable {

// Moves `op` out of the branches around it until every thread of the scope reaches it. `leave` gets
// each branch's condition, once `op` is out of that. Fails if it is in a loop that some threads run
// more often than others.
LogicalResult makeReachedByAll(Operation* op, Divergence::Scope scope,
                               function_ref<void(Value)> leave);

// Rewrites the kernel so that every thread of a block reaches each gpu.barrier. Fails, with an
// error, if a barrier is in a loop that some threads run more often than others.
LogicalResult hoistBarriers(Operation* kernel);

}  // namespace passmill::compiler::portable
