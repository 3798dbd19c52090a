// What a SPIR-V module must declare, beyond what upstream's passes deduce.
#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Adds the execution modes that the kernel's floats need, as far as its environment has them.
// `ordinary_numbers` says that it need not keep NaN, infinities or -0.
void requestFloatModes(spirv::FuncOp entry, bool ordinary_numbers);

// After spirv-update-vce. Fails, with an error, if the module's environment lacks a capability.
LogicalResult completeDeclarations(spirv::ModuleOp module);

}  // namespace passmill::compiler::portable
