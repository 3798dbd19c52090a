// Which memory each allocation of a kernel with mapped loops goes to.
#pragma once

#include "compiler/mlir/rewrites/binding/outlined_kernel.h"

namespace passmill::compiler::portable {

struct PlacedBuffers {
  // Arguments that the host allocates. They overlap no other.
  DenseSet<Value> scratch;
  // Workgroup and private buffers that were allocated outside a block loop.
  DenseSet<Value> spanning;
  // The ids of the loops in which each of the kernel's own buffers was allocated.
  DenseMap<Value, IdSet> allocated_in;
};

// A buffer becomes private if each thread can have a copy, and a workgroup buffer if threads pass
// values through it. A memref.alloc at the top of the kernel becomes scratch. This may narrow the
// shape's block.
LogicalResult placeBuffers(OutlinedKernel& outlined, LaunchShape& shape, PlacedBuffers& buffers);

}  // namespace passmill::compiler::portable
