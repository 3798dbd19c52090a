// What #nvvm.target says.
#pragma once

#include "compiler/mlir/vendor.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace passmill::compiler::portable {

std::optional<NamedTarget> namedNvidiaTarget(Attribute attribute);

// The format's version is that of PTX: 80 for 8.0.
LogicalResult readNvidiaSettings(gpu::GPUModuleOp kernels, StringRef chip,
                                 TargetSettings& settings);
void applyNvidiaSettings(const TargetSettings& settings, llvm::Module& module);

}  // namespace passmill::compiler::portable
