// The constant facts of OpenCL and Vulkan.
#pragma once

#include <spirv-tools/libspirv.h>

#include "compiler/targets/target.h"

namespace passmill::compiler::khronos {

struct Environment {
  llvm::StringRef name;
  llvm::StringRef alias;
  llvm::StringRef triple;
  spv_target_env validation;

  [[nodiscard]] bool isVulkan() const { return name != "opencl"; }
};

inline constexpr std::array kEnvironments = std::to_array<Environment>({
    {"opencl", "opencl2.2", "spirv64v1.2-unknown-unknown", SPV_ENV_OPENCL_2_2},
    {"vulkan", "vulkan1.3", "spirv1.6-unknown-vulkan1.3-compute", SPV_ENV_VULKAN_1_3},
    // LLVM writes nothing older for Vulkan; the code generator restates its output.
    {"vulkan1.1", "", "spirv1.5-unknown-vulkan1.2-compute", SPV_ENV_VULKAN_1_1},
    {"vulkan1.2", "", "spirv1.5-unknown-vulkan1.2-compute", SPV_ENV_VULKAN_1_2},
});

// The target is one of this vendor's.
const Environment& environmentOf(const Target& target);

std::optional<Target> findTarget(llvm::StringRef name, const v1::Options& options);
std::string targetNamedBy(const llvm::Module& module);

}  // namespace passmill::compiler::khronos
