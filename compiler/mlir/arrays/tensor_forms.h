// The many operations on tensors, brought to those whose buffer forms become good kernels.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// `hosts` are the module's functions that become launches. Fails if a tensor of integers with a
// sign is used without a cast.
LogicalResult simplifyTensors(ModuleOp module, ArrayRef<func::FuncOp> hosts);

}  // namespace passmill::compiler::portable
