#include "compiler/targets/spirv/target.h"

#include <llvm/IR/Module.h>

#include "compiler/llvm/kernel_attributes.h"
#include "compiler/targets/spirv/math.h"
#include "compiler/targets/spirv/mlir/vendor.h"
#include "compiler/targets/spirv/spirv_state.h"

namespace passmill::compiler::khronos {

using namespace llvm;

namespace {

bool isOpenClTriple(const Triple& triple) {
  return (triple.getArch() == Triple::spirv64 || triple.getArch() == Triple::spir64) &&
         triple.getVendor() != Triple::AMD && !triple.isVulkanOS();
}

bool isVulkanTriple(const Triple& triple) {
  return triple.isSPIRVLogical() &&
         is_contained({Triple::Compute, Triple::Library, Triple::UnknownEnvironment},
                      triple.getEnvironment());
}

bool isShader(const Function& function) { return function.hasFnAttribute("hlsl.shader"); }

// A Vulkan shader states its own.
bool requireBlock(Function& kernel, ArrayRef<unsigned> block) {
  if (isShader(kernel)) return false;
  requireWorkGroupSize(kernel, block);
  return true;
}

constexpr KernelAbi kOpenClAbi = {
    .isKernel =
        [](const Function& function) {
          return function.getCallingConv() == CallingConv::SPIR_KERNEL;
        },
    .requiredBlock = requiredWorkGroupSize,
    .requireBlock = requireBlock,
};

constexpr KernelAbi kVulkanAbi = {
    .isKernel = isShader,
    .requiredBlock = requiredWorkGroupSize,
    .requireBlock = requireBlock,
};

bool isLegalOpenClCast(unsigned from, unsigned to) {
  constexpr unsigned kConstant = 2;
  constexpr unsigned kGeneric = 4;
  return (from == kGeneric || to == kGeneric) && from != kConstant && to != kConstant;
}

// Only the back end knows its built-in functions. What it leaves undefined shows in the output.
bool mayBeBuiltIn(const GlobalValue& declaration) {
  return isa<Function>(declaration) || declaration.getName().starts_with("__spirv_");
}

bool isProvidedByVulkan(const GlobalValue& declaration) {
  constexpr unsigned kInput = 7;
  return mayBeBuiltIn(declaration) || declaration.getAddressSpace() >= kInput;
}

constexpr IrRules kOpenClIr = {
    .intrinsic_prefix = "llvm.spv.",
    .acceptsTriple = isOpenClTriple,
    .isLegalCast = isLegalOpenClCast,
    .isProvided = mayBeBuiltIn,
    .prepareContext = isolateSpirvBackend,
    .taintsProcess = taintsSpirvBackend,
};

constexpr IrRules kVulkanIr = {
    .intrinsic_prefix = "llvm.spv.",
    .acceptsTriple = isVulkanTriple,
    // HLSL's front end casts freely, and the back end follows the casts back to their source.
    .isLegalCast = [](unsigned /*from*/, unsigned /*to*/) { return true; },
    .isProvided = isProvidedByVulkan,
    .prepareContext = isolateSpirvBackend,
    .taintsProcess = taintsSpirvBackend,
    // Vulkan has no pointers to resources, so the objects that hold them must dissolve.
    .required_passes =
        "always-inline,function(sroa,early-cse<memssa>),globalopt,"
        "function(sroa,gvn,instcombine<no-verify-fixpoint>,simplifycfg),globalopt,globaldce",
};

}  // namespace

const Environment& environmentOf(const Target& target) {
  return *std::ranges::find(kEnvironments, target.name, &Environment::name);
}

std::optional<Target> findTarget(StringRef name, const v1::Options& /*options*/) {
  const auto* environment = std::ranges::find(kEnvironments, name, &Environment::name);
  if (environment == kEnvironments.end()) return std::nullopt;
  const bool vulkan = environment->isVulkan();
  const Triple triple(environment->triple);
  return Target{.name = name,
                .chip = "",
                .triple = triple,
                .default_layout = triple.computeDataLayout(),
                .ir = vulkan ? &kVulkanIr : &kOpenClIr,
                .abi = vulkan ? &kVulkanAbi : &kOpenClAbi,
                .math = vulkan ? &kVulkanMath : &kOpenClMath,
                .mlir = vulkan ? &kSpirvMlir : nullptr};
}

std::string targetNamedBy(const Module& module) {
  const Triple& triple = module.getTargetTriple();
  if (isOpenClTriple(triple)) return "opencl";
  if (!triple.isSPIRVLogical()) return "";
  const StringRef os = triple.getOSName();
  return os == "vulkan1.1" || os == "vulkan1.2" ? os.str() : "vulkan";
}

}  // namespace passmill::compiler::khronos
