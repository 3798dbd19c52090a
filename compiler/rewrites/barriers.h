#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Rewrites the kernel so that every thread of a block reaches each gpu.barrier. Fails, with an
// error, if a barrier is in a loop that some threads run more often than others.
LogicalResult hoistBarriers(Operation* kernel);

}  // namespace passmill::compiler::portable
