#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// An external function has the C ABI: a buffer is a pointer to its first element. Upstream would
// pass a descriptor, to a wrapper that nobody defines.
// `private_space` is LLVM's address space of a thread's own buffers.
LogicalResult lowerExternalFunctions(gpu::GPUModuleOp kernels, unsigned private_space);

}  // namespace passmill::compiler::portable
