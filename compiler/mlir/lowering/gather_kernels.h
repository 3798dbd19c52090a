#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Moves all that the device runs into one gpu.module, the first operation of `module`. A name that
// two modules define gets a number.
gpu::GPUModuleOp gatherKernels(ModuleOp module);

}  // namespace passmill::compiler::portable
