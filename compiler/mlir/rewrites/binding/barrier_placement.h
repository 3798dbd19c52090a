#pragma once

#include "compiler/mlir/rewrites/binding/buffer_placement.h"

namespace passmill::compiler::portable {

// In a kernel that still has its mapped loops, puts a barrier wherever a thread may depend on
// another of its block. Fails, with an error, if a block may depend on another. Where only
// overlapping arguments could make it so, `host` gets kDisjointAttribute.
LogicalResult placeBarriers(func::FuncOp host, gpu::GPUFuncOp kernel, const LaunchShape& shape,
                            const PlacedBuffers& buffers);

}  // namespace passmill::compiler::portable
