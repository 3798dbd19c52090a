#include "compiler/targets/amd/target.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/TargetParser/TargetParser.h>

#include "compiler/llvm/kernel_attributes.h"
#include "compiler/llvm/specialize.h"
#include "compiler/targets/amd/math.h"
#include "compiler/targets/amd/mlir/vendor.h"
#include "compiler/targets/amd/rocm_libraries.h"
#include "partition/prices.h"

namespace passmill::compiler::amd {

using namespace llvm;

namespace {

bool isKernel(const Function& function) {
  return function.getCallingConv() == CallingConv::AMDGPU_KERNEL;
}

bool requireBlock(Function& kernel, ArrayRef<unsigned> block) {
  constexpr StringLiteral kBounds = "amdgpu-flat-work-group-size";
  const unsigned threads = block[0] * block[1] * block[2];
  const auto [lower, upper] = kernel.getFnAttribute(kBounds).getValueAsString().split(',');
  unsigned least = threads;
  unsigned most = threads;
  lower.trim().getAsInteger(10, least);
  upper.trim().getAsInteger(10, most);
  kernel.addFnAttr(kBounds, std::to_string(threads) + "," + std::to_string(threads));
  // LLVM sees through this function too late. Without the attribute, a last block may be smaller.
  if (kernel.getFnAttribute("uniform-work-group-size").getValueAsBool())
    foldCalls(kernel, "__ockl_get_local_size", block);
  if (threads < least || most < threads) return false;
  requireWorkGroupSize(kernel, block);
  return true;
}

unsigned maxBlockThreads(const Function& kernel) {
  unsigned most = kMaxBlockSize;
  const StringRef sizes = kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString();
  sizes.split(',').second.trim().getAsInteger(10, most);
  return most;
}

Align argumentAlignment(const Argument& argument, Type& type) {
  return argument.getParent()->getDataLayout().getValueOrABITypeAlignment(
      argument.hasByRefAttr() ? argument.getParamAlign() : MaybeAlign(), &type);
}

constexpr KernelAbi kAbi = {
    .isKernel = isKernel,
    .requiredBlock = requiredWorkGroupSize,
    .requireBlock = requireBlock,
    .maxBlockThreads = maxBlockThreads,
    .argumentAlignment = argumentAlignment,
};

bool acceptsTriple(const Triple& triple) {
  return triple.isAMDGCN() && (triple.getOS() == Triple::AMDHSA || triple.isOSUnknown());
}

bool isLegalCast(unsigned from, unsigned to) {
  using namespace AMDGPUAS;
  const auto isBuffer = [](unsigned space) {
    return space >= BUFFER_FAT_POINTER && space <= BUFFER_STRIDED_POINTER;
  };
  if (isBuffer(from) || isBuffer(to)) return isBuffer(to);
  if (from == REGION_ADDRESS || to == REGION_ADDRESS) return false;
  return from == FLAT_ADDRESS || to == FLAT_ADDRESS ||
         (AMDGPU::isExtendedGlobalAddrSpace(from) && AMDGPU::isExtendedGlobalAddrSpace(to));
}

bool isProvided(const GlobalValue& declaration) {
  // Workgroup memory of no size is the dynamic kind, which the launch sizes.
  if (declaration.getAddressSpace() == AMDGPUAS::LOCAL_ADDRESS) {
    return declaration.getDataLayout().getTypeAllocSize(declaration.getValueType()).isZero();
  }
  // The back end turns OpenCL's printf into writes to a buffer.
  return declaration.getName() == "printf" &&
         declaration.getParent()->getNamedMetadata("opencl.ocl.version") != nullptr;
}

std::string explainUndefined(StringRef name) {
  if (!hasLibraryPrefix(name)) return "";
  return ("the daemon's ROCm device libraries do not define it; if they are too old, " +
          kInstallAdvice)
      .str();
}

// The schedulers behind this intrinsic count instructions in static variables.
bool taintsProcess(const Module& module) {
  return module.getFunction("llvm.amdgcn.iglp.opt") != nullptr;
}

constexpr IrRules kIr = {
    .intrinsic_prefix = "llvm.amdgcn.",
    .acceptsTriple = acceptsTriple,
    .isLegalCast = isLegalCast,
    .isProvided = isProvided,
    .explainUndefined = explainUndefined,
    .taintsProcess = taintsProcess,
    .control_prefix = kControlPrefix,
};

bool allowsSplitting(const Module& module) {
  // Buffered printf numbers its format strings across the module.
  if (module.getNamedMetadata("llvm.printf.fmts") != nullptr ||
      module.getFunction("printf") != nullptr) {
    return false;
  }
  // The libraries would call the module's own version of a library function.
  return none_of(module, [](const Function& function) {
    return !function.isDeclarationForLinker() && !function.hasLocalLinkage() &&
           hasLibraryPrefix(function.getName());
  });
}

constexpr SplitRules kSplit = {
    .allows = allowsSplitting,
    .prices = &partition::kAmdJobs,
    .stateful_prefix = "__ockl_dm_",
    .directives_are_global = true,
    .host_sees_functions = true,
};

BlockLimits blockLimitsOf(StringRef chip) {
  uint64_t kibibytes = 64;
  if (chip == "gfx950") kibibytes = 160;
  if (chip.starts_with("gfx125")) kibibytes = 320;
  return {.extents = {kMaxBlockSize, kMaxBlockSize, kMaxBlockSize},
          .shared_bytes = kibibytes << 10};
}

}  // namespace

std::optional<Target> findTarget(StringRef name, const v1::Options& /*options*/) {
  if (!name.starts_with("gfx")) return std::nullopt;
  const StringRef chip = name.split(':').first;
  const unsigned generation = AMDGPU::getIsaVersion(chip).Major;
  const Triple triple("amdgcn-amd-amdhsa");
  return Target{.name = name,
                .chip = chip,
                .generation = generation,
                .triple = triple,
                .default_layout = triple.computeDataLayout(),
                .ir = &kIr,
                .abi = &kAbi,
                .math = &kMath,
                .split = &kSplit,
                .block_limits = blockLimitsOf(chip),
                .subgroup_size = generation >= 10 ? 32U : 64U,
                .mlir = &kAmdMlir};
}

std::string targetNamedBy(const Module& module) {
  if (!namedCpu(module).starts_with("gfx")) return "";
  std::string target = namedCpu(module).str();
  const auto kernel = find_if(module, [](const Function& f) { return f.hasKernelCallingConv(); });
  if (kernel == module.end()) return target;
  for (const StringRef feature : featuresOf(*kernel)) {
    if (isTargetIdFeature(feature))
      target += (":" + feature.drop_front() + feature.take_front()).str();
  }
  return target;
}

SmallVector<StringRef> featuresOf(const Function& function) {
  SmallVector<StringRef> features;
  SplitString(function.getFnAttribute("target-features").getValueAsString(), features, ",");
  return features;
}

bool isTargetIdFeature(StringRef feature) {
  return feature.drop_front() == "xnack" || feature.drop_front() == "sramecc";
}

}  // namespace passmill::compiler::amd
