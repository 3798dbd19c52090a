#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Rewrites the atomic operations that LLVM lacks into loops that compare and exchange an integer.
void prepareAtomicsForLlvm(gpu::GPUModuleOp kernels);

}  // namespace passmill::compiler::portable
