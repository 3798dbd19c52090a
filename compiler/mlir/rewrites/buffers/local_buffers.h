// Allocations in a kernel become buffers that live as long as the kernel.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Makes it right for each allocation to give the same memory every time it runs. Nothing is freed
// any more, and a loop that hands a new buffer to its next iteration takes turns between two.
// Fails, with an error, if a buffer may in any other way outlive the next run of its allocation.
LogicalResult makeAllocationsReusable(Operation* function);

// Replaces a static allocation in `kernel` by a buffer of the kernel, and returns that.
FailureOr<Value> hoistAllocation(gpu::GPUFuncOp kernel, Operation* allocation,
                                 gpu::AddressSpace space);

// Gives `kernel` a buffer like one of another kernel's own, with its attributes.
Value copyBuffer(gpu::GPUFuncOp kernel, BlockArgument buffer);

}  // namespace passmill::compiler::portable
