#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// spirv-update-vce looks at instructions, and not at the built-in variables that tell a thread of
// its subgroup. Fails, with an error, if the module's environment lacks what those need.
LogicalResult declareSubgroupVariables(spirv::ModuleOp module);

}  // namespace passmill::compiler::portable
