// MLIR for Vulkan: convert-to-spirv, what the module declares, and serialization.
#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// Adds the kernels and the launch plan to the table. Errors are diagnostics.
LogicalResult lowerToVulkan(ModuleOp module, const MlirTarget& target, const JobContext& job,
                            KernelTable& table, std::string& binary);

}  // namespace passmill::compiler::portable
