#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/kernel_table.h"
#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Fails if a kernel's block or workgroup memory is over the limits that the module's environment
// states, or without those, over what common devices have. `own` says that the input brought the
// environment.
LogicalResult checkVulkanLimits(spirv::ModuleOp module, bool own, const KernelFacts& kernels);

}  // namespace passmill::compiler::portable
