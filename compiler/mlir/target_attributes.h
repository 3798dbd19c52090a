// What #rocdl.target and #nvvm.target say. The request chooses the chip and the optimization level.
#pragma once

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/dialects.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {

// The target that the attributes name, or nothing.
std::string targetNamedBy(ModuleOp module);

// Fails if an attribute names files to link.
LogicalResult refuseLinkedFiles(ModuleOp module);

// What holds for the whole binary. A number is 0 where the module is silent.
struct TargetSettings {
  // Reads the attributes of the target's vendor. What they say of arithmetic and of features goes
  // to the functions of their own gpu.module. Fails on what cannot be honoured.
  static FailureOr<TargetSettings> read(ModuleOp module, const MlirTarget& target);

  void applyTo(llvm::Module& module) const;

  unsigned wave_size = 0;
  unsigned code_object_version = 0;
  unsigned ptx_version = 0;
};

}  // namespace passmill::compiler::portable
