#include "compiler/targets/spirv/mlir/limits.h"

#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

#include "compiler/mlir/launch_limits.h"
#include "support/text.h"

namespace passmill::compiler::portable {
namespace {

struct Limits {
  int64_t threads;
  SmallVector<int64_t> block;
  int64_t shared_bytes;

  bool operator==(const Limits&) const = default;
};

Limits limitsOf(spirv::ResourceLimitsAttr stated) {
  Limits limits = {.threads = stated.getMaxComputeWorkgroupInvocations(),
                   .block = {},
                   .shared_bytes = stated.getMaxComputeSharedMemorySize()};
  for (const Attribute extent : stated.getMaxComputeWorkgroupSize()) {
    if (const auto number = dyn_cast<IntegerAttr>(extent))
      limits.block.push_back(number.getValue().getSExtValue());
  }
  return limits;
}

// Empty if it is within them.
std::string excessOf(const v1::Kernel& kernel, const Limits& limits, StringRef whose) {
  std::string text;
  const auto check = [&](uint64_t used, int64_t limit, const Twine& what, StringRef name) {
    if (std::cmp_less_equal(used, limit)) return;
    text += ((text.empty() ? "" : "; it has ") + Twine(used) + " " + what + ", and the limit " +
             whose + " is " + Twine(limit) + " (" + name + ")")
                .str();
  };
  check(kernel.max_block_threads(), limits.threads, "threads in a block",
        "maxComputeWorkGroupInvocations");
  for (const auto [extent, limit, axis] :
       llvm::zip(kernel.block(), limits.block, StringRef("xyz"))) {
    if (text.empty())
      check(extent, limit, "threads along " + Twine(axis), "maxComputeWorkGroupSize");
  }
  check(kernel.shared_bytes(), limits.shared_bytes, "bytes of workgroup memory",
        "maxComputeSharedMemorySize");
  return text;
}

}  // namespace

spirv::ResourceLimitsAttr commonVulkanLimits(MLIRContext* context) {
  const spirv::ResourceLimitsAttr least = spirv::getDefaultResourceLimits(context);
  const SmallVector<int32_t> block(kPortableBlock.begin(), kPortableBlock.end());
  return spirv::ResourceLimitsAttr::get(
      context, /*max_compute_shared_memory_size=*/65536, kMaxBlockThreads,
      mlir::Builder(context).getI32ArrayAttr(block), least.getSubgroupSize(), {}, {}, {}, {});
}

LogicalResult checkVulkanLimits(spirv::ModuleOp module, const KernelFacts& kernels) {
  const Limits common = limitsOf(commonVulkanLimits(module.getContext()));
  const spirv::TargetEnvAttr environment = spirv::lookupTargetEnv(module);
  const Limits given = environment ? limitsOf(environment.getResourceLimits()) : common;
  // An empty resource_limits<> reads as MLIR's defaults, which its author need not have meant.
  const bool stated =
      given != common && given != limitsOf(spirv::getDefaultResourceLimits(module.getContext()));
  for (spirv::FuncOp function : module.getOps<spirv::FuncOp>()) {
    const auto kernel = kernels.find(validUtf8(function.getName()));
    if (kernel == kernels.end()) continue;
    const std::string over_given = excessOf(kernel->second, given, "in spirv.target_env");
    const std::string refused = stated ? over_given : excessOf(kernel->second, common, "on Vulkan");
    if (!refused.empty())
      return function.emitError("kernel '") << function.getName() << "' has " << refused;
    if (!over_given.empty())
      function.emitWarning("kernel '") << function.getName() << "' has " << over_given;
  }
  return success();
}

}  // namespace passmill::compiler::portable
