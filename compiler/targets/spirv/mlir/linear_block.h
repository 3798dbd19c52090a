#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Vulkan does not say which threads form a subgroup, and for a block of several dimensions drivers
// differ: lavapipe starts a new one with each row, and gives some the same number. So a kernel that
// uses subgroups gets a block of one dimension, and computes its threads' ids from that.
// It must read neither gpu.block_dim nor gpu.global_id itself.
LogicalResult makeBlockLinear(gpu::GPUFuncOp kernel);

}  // namespace passmill::compiler::portable
