#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Vulkan cannot select a buffer or carry one through a loop, so this passes numbers instead. The
// kernel's allocations must be hoisted. If a buffer's roots are not known, nothing changes.
void numberChosenBuffers(gpu::GPUFuncOp kernel);

}  // namespace passmill::compiler::portable
