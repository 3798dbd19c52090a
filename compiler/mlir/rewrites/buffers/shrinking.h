// Drops the indices that only select a block's or a thread's share of a local buffer.
#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"

namespace passmill::compiler::portable {

void shrinkInKernel(gpu::GPUFuncOp kernel);

// For a function whose loops are not bound yet. Allocations move into the loops of these ids.
void shrinkIntoLoops(Operation* function, IdSet ids);

}  // namespace passmill::compiler::portable
