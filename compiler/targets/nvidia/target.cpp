#include "compiler/targets/nvidia/target.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/kernel_attributes.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/llvm/specialize.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/math.h"
#include "compiler/targets/nvidia/mlir/vendor.h"
#include "partition/prices.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

constexpr StringLiteral kTriple = "nvptx64-nvidia-cuda";
// ptxas leaves these for the driver to supply.
constexpr std::array kDriverFunctions = std::to_array<StringRef>(
    {"vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile", "cudaGraphLaunch",
     "cudaGraphSetConditional", "cudaGraphKernelNodeSetEnabled", "cudaGraphKernelNodeSetGridDim",
     "cudaGraphKernelNodeSetParam", "cudaGraphKernelNodeUpdatesApply"});

// "nvvm.reqntid" and the like, as x, y and z.
BlockShape dimensions(const Function& kernel, StringRef attribute) {
  BlockShape sizes;
  if (!kernel.hasFnAttribute(attribute)) return sizes;
  for (const StringRef size : split(kernel.getFnAttribute(attribute).getValueAsString(), ',')) {
    size.trim().getAsInteger(0, sizes.emplace_back());
  }
  sizes.resize(3, 1);
  return sizes;
}

bool isKernel(const Function& function) {
  return function.getCallingConv() == CallingConv::PTX_Kernel;
}

BlockShape requiredBlock(const Function& kernel) { return dimensions(kernel, "nvvm.reqntid"); }

bool requireBlock(Function& kernel, ArrayRef<unsigned> block) {
  const BlockShape most = dimensions(kernel, "nvvm.maxntid");
  if (!most.empty() && threadsIn(block) > threadsIn(most)) return false;
  kernel.removeFnAttr("nvvm.maxntid");
  kernel.addFnAttr("nvvm.reqntid", std::to_string(block[0]) + "," + std::to_string(block[1]) + "," +
                                       std::to_string(block[2]));
  for (const auto [axis, extent] : zip(StringRef("xyz"), block)) {
    foldCalls(kernel, std::string("llvm.nvvm.read.ptx.sreg.ntid.") + axis, extent);
  }
  return true;
}

unsigned maxBlockThreads(const Function& kernel) {
  const BlockShape most = dimensions(kernel, "nvvm.maxntid");
  return most.empty() ? kMaxBlockSize : std::min<uint64_t>(threadsIn(most), kMaxBlockSize);
}

Align argumentAlignment(const Argument& argument, Type& type) {
  if (const MaybeAlign stated = argument.getParamStackAlign()) return *stated;
  const Align natural = argument.getParent()->getDataLayout().getABITypeAlign(&type);
  return argument.hasByValAttr() ? std::max(natural, argument.getParamAlign().valueOrOne())
                                 : natural;
}

// PTX has only letters, digits, '_' and '$' for its names. Any other byte becomes "$XX".
std::string symbolFor(StringRef name) {
  std::string symbol;
  for (const char c : name) {
    const bool fits = isAlpha(c) || c == '_' || c == '$' || (isDigit(c) && !symbol.empty());
    symbol += fits ? std::string(1, c) : "$" + toHex(StringRef(&c, 1));
  }
  return symbol;
}

constexpr KernelAbi kAbi = {
    .isKernel = isKernel,
    .requiredBlock = requiredBlock,
    .requireBlock = requireBlock,
    .maxBlockThreads = maxBlockThreads,
    .argumentAlignment = argumentAlignment,
    .symbolFor = symbolFor,
};

bool acceptsTriple(const Triple& triple) {
  return triple.getArch() == Triple::nvptx64 && triple.getOS() != Triple::NVCL;
}

bool isLegalCast(unsigned from, unsigned to) {
  using namespace NVPTXAS;
  const auto isShared = [](unsigned space) {
    return space == ADDRESS_SPACE_SHARED || space == ADDRESS_SPACE_SHARED_CLUSTER;
  };
  return from == ADDRESS_SPACE_GENERIC || to == ADDRESS_SPACE_GENERIC ||
         (isShared(from) && isShared(to));
}

bool isProvided(const GlobalValue& declaration) {
  return declaration.getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED ||
         (isa<Function>(declaration) && (is_contained(kDriverFunctions, declaration.getName()) ||
                                         declaration.getName().starts_with("__cuda_syscall_") ||
                                         declaration.getName() == "__nvvm_reflect"));
}

constexpr IrRules kIr = {
    .intrinsic_prefix = "llvm.nvvm.",
    .acceptsTriple = acceptsTriple,
    .isLegalCast = isLegalCast,
    .isProvided = isProvided,
    .assembler = "ptxas",
};

// Only the link runs ptxas.
void clearLinkOptions(v1::Options& options) {
  options.clear_ptxas_options();
  options.clear_keep_ptx();
}

constexpr SplitRules kSplit = {
    .allows = [](const Module& module) { return !hasFullDebugInfo(module); },
    .prices = &partition::kNvidiaJobs,
    .clearLinkOptions = clearLinkOptions,
};

}  // namespace

std::optional<Target> findTarget(StringRef name, const v1::Options& options) {
  if (!name.starts_with("sm_")) return std::nullopt;
  constexpr unsigned kMaxBlockDepth = 64;
  const Chip chip(name);
  const Triple triple(kTriple);
  const bool short_pointers = backendOption(options, kShortPointersOption) == "true";
  return Target{
      .name = name,
      .chip = name,
      .generation = chip.number,
      .triple = triple,
      .default_layout = triple.computeDataLayout(short_pointers ? "shortptr" : ""),
      .ir = &kIr,
      .abi = &kAbi,
      .math = &kMath,
      .split = &kSplit,
      .block_limits = BlockLimits{.extents = {kMaxBlockSize, kMaxBlockSize, kMaxBlockDepth},
                                  .shared_bytes = chip.sharedBytes()},
      .subgroup_size = 32,
      .mlir = &kNvidiaMlir};
}

std::string targetNamedBy(const Module& module) {
  return namedCpu(module).starts_with("sm_") ? namedCpu(module).str() : "";
}

std::unique_ptr<MCSubtargetInfo> subtargetInfo() {
  const Triple triple(kTriple);
  std::string error;
  return std::unique_ptr<MCSubtargetInfo>(
      TargetRegistry::lookupTarget(triple, error)->createMCSubtargetInfo(triple, "", ""));
}

bool hasFullDebugInfo(const Module& module) {
  return any_of(module.debug_compile_units(), [](const DICompileUnit* unit) {
    return unit->getEmissionKind() == DICompileUnit::FullDebug;
  });
}

}  // namespace passmill::compiler::nvidia
