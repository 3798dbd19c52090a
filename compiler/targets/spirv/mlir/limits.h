#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/llvm/kernel_table.h"
#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// The most that common devices have.
spirv::ResourceLimitsAttr commonVulkanLimits(MLIRContext* context);

// Fails if a kernel's block or workgroup memory is over the limits that the module's environment
// states, or without those, over the common ones.
LogicalResult checkVulkanLimits(spirv::ModuleOp module, const KernelFacts& kernels);

}  // namespace passmill::compiler::portable
