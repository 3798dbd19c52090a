#include "compiler/targets/nvidia/mlir/lowering.h"

#include <mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/targets/nvidia/mlir/lane_instructions.h"
#include "compiler/targets/nvidia/mlir/nvgpu_dialect.h"
#include "compiler/targets/nvidia/mlir/target_attribute.h"

namespace passmill::compiler::portable {
namespace {

// It converts the tokens that loops and branches carry, too.
StringRef firstPasses(gpu::GPUModuleOp kernels) {
  return usesDialect(kernels, "nvgpu") ? "convert-nvgpu-to-nvvm," : "";
}

std::string conversionPasses(gpu::GPUModuleOp kernels, StringRef /*chip*/) {
  std::string passes = "gpu.module(convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv=true})";
  // Some of NVVM's operations become inline assembly.
  if (usesDialect(kernels, "nvvm") || usesDialect(kernels, "nvgpu"))
    passes += ",convert-nvvm-to-llvm";
  return passes;
}

}  // namespace

constinit const LlvmLowering kNvidiaLowering = {
    .number_spaces = nvgpu::populateCommonGPUTypeAndAttributeConversions,
    .has_malloc = true,
    .math_library = {.fast_power_needs_positive_base = true},
    .lane_instructions = &kNvidiaLaneInstructions,
    .register_translation = registerNVVMDialectTranslation,
    .before_conversion =
        [](gpu::GPUModuleOp kernels, StringRef /*chip*/, const Origins& origins) {
          return prepareNvgpuOperations(kernels, origins);
        },
    .first_passes = firstPasses,
    .conversion_passes = conversionPasses,
    .apply_settings = applyNvidiaSettings,
};

}  // namespace passmill::compiler::portable
