#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"

namespace passmill::compiler::portable {

// What every Vulkan device that has subgroups offers a block, and less than AMD and NVIDIA do.
inline constexpr int64_t kMaxWorkgroupBytes = int64_t{32} << 10;

int64_t workgroupBytesOf(gpu::GPUFuncOp kernel);

// Replaces the kernel's accesses to `buffer`, which nobody reads afterwards, by accesses to a tile
// for each thread, or else for each block. Fails, and changes nothing, unless every load provably
// gets what the tile's owner stored before it. The kernel must have its barriers already.
LogicalResult internalize(gpu::GPUFuncOp kernel, Value buffer, const Extents& extents);

}  // namespace passmill::compiler::portable
