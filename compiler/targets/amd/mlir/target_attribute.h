// What #rocdl.target says.
#pragma once

#include "compiler/mlir/vendor.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace passmill::compiler::portable {

std::optional<NamedTarget> namedAmdTarget(Attribute attribute);

// The format's version is the code object's: 500 for version 5.
LogicalResult readAmdSettings(gpu::GPUModuleOp kernels, StringRef chip, TargetSettings& settings);
void applyAmdSettings(const TargetSettings& settings, llvm::Module& module);

}  // namespace passmill::compiler::portable
