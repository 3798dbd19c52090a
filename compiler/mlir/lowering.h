// From kernels in the gpu dialect to a vendor. Errors are diagnostics.
#pragma once

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/launch_limits.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {

inline unsigned indexBytes(const MlirTarget& target) {
  return target.dialect == MlirTarget::Dialect::kSpirv ? 4 : 8;
}

inline Vendor vendorOf(const MlirTarget& target) {
  if (target.dialect == MlirTarget::Dialect::kSpirv) return Vendor::kVulkan;
  return target.dialect == MlirTarget::Dialect::kRocdl ? Vendor::kAmd : Vendor::kNvidia;
}

// Null on failure.
std::unique_ptr<llvm::Module> lowerToLlvm(ModuleOp module, const MlirTarget& target,
                                          llvm::LLVMContext& context, const JobContext& job);

LogicalResult lowerToVulkan(ModuleOp module, const JobContext& job, std::string& binary);

// What both start with. Adds the launch plan to the result, and leaves `module` with one gpu.module
// and nothing else. Its kernels take their buffers as the plan says, and have no affine operations
// and no parallel loops. Null on failure.
gpu::GPUModuleOp prepareKernels(ModuleOp module, const MlirTarget& target, const JobContext& job);

}  // namespace passmill::compiler::portable
