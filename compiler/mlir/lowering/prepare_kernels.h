// What every lowering starts with. Errors are diagnostics.
#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// The steps that one lowering adds.
struct OwnPreparation {
  // While the kernel still has the arguments that the input gave it.
  LogicalResult (*before_planning)(gpu::GPUFuncOp) = [](gpu::GPUFuncOp) { return success(); };
  // Once the kernel's allocations have become its own buffers.
  LogicalResult (*simplify_kernel)(gpu::GPUFuncOp) = [](gpu::GPUFuncOp) { return success(); };
  // After that, for the kernels and the other functions alike.
  void (*simplify_module)(gpu::GPUModuleOp) = [](gpu::GPUModuleOp) {};
};

// Adds the launch plan to the table, and leaves `module` with one gpu.module and nothing else. Its
// kernels take their buffers as the plan says, and have no affine operations and no parallel loops.
// Null on failure.
gpu::GPUModuleOp prepareKernels(ModuleOp module, const VendorFacts& vendor,
                                const OwnPreparation& own, const JobContext& job,
                                KernelTable& table);

}  // namespace passmill::compiler::portable
