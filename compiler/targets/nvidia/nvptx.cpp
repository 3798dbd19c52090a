// NVIDIA GPUs: PTX from LLVM, with libdevice, and cubins from ptxas.
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/NVPTXAddrSpace.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/toolchain.h"
#include "compiler/llvm/codegen.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/llvm/specialize.h"
#include "compiler/split/isolate.h"
#include "compiler/targets/backend.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/mlir/vendor.h"
#include "compiler/targets/nvidia/nvvm_reflect.h"
#include "compiler/targets/nvidia/ptx_text.h"
#include "compiler/targets/nvidia/ptx_version.h"

namespace llvm {
// The back end remembers annotations by the address of their module, and forgets them only when it
// gets to the end of one. Its header is not installed.
void clearAnnotationCache(const Module* module);
}  // namespace llvm

namespace passmill::compiler {
namespace {

using namespace llvm;

constexpr StringLiteral kTriple = "nvptx64-nvidia-cuda";
constexpr StringLiteral kInstallAdvice =
    "install the CUDA toolkit, or conda-forge's cuda-nvcc-tools and cuda-nvvm-tools (scripts/setup "
    "does that where micromamba exists), or give the daemon --cuda-path";
// New enough for all but the latest chips, and old enough for drivers of CUDA 12.9.
constexpr unsigned kUsualPtxVersion = 88;
constexpr unsigned kNewestPtxVersion = 90;
constexpr StringLiteral kNewestPtxFlag = "passmill-newest-ptx";
constexpr unsigned kMaxBlockSize = 1024;
// ptxas leaves these for the driver to supply.
constexpr std::array kDriverFunctions = std::to_array<StringRef>(
    {"vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile", "cudaGraphLaunch",
     "cudaGraphSetConditional", "cudaGraphKernelNodeSetEnabled", "cudaGraphKernelNodeSetGridDim",
     "cudaGraphKernelNodeSetParam", "cudaGraphKernelNodeUpdatesApply"});
// With threads, ptxas holds every function at once, in about 100 times their size.
constexpr size_t kMaxThreadedPtxBytes = size_t{2} << 20;

// "nvvm.reqntid" and the like, as x, y and z.
SmallVector<unsigned, 3> dimensions(const Function& kernel, StringRef attribute) {
  SmallVector<unsigned, 3> sizes;
  if (!kernel.hasFnAttribute(attribute)) return sizes;
  for (const StringRef size : split(kernel.getFnAttribute(attribute).getValueAsString(), ',')) {
    size.trim().getAsInteger(0, sizes.emplace_back());
  }
  sizes.resize(3, 1);
  return sizes;
}

bool hasFullDebugInfo(const Module& module) {
  return any_of(module.debug_compile_units(), [](const DICompileUnit* unit) {
    return unit->getEmissionKind() == DICompileUnit::FullDebug;
  });
}

std::unique_ptr<MCSubtargetInfo> subtargetInfo() {
  const Triple triple(kTriple);
  std::string error;
  return std::unique_ptr<MCSubtargetInfo>(
      TargetRegistry::lookupTarget(triple, error)->createMCSubtargetInfo(triple, "", ""));
}

class NvptxBackend : public Backend {
 public:
  explicit NvptxBackend(const JobContext& job)
      : Backend(job),
        short_pointers_(is_contained(job.options.backend_options(), "nvptx-short-ptr=true")) {}

  ~NvptxBackend() override { clearAnnotationCache(module_); }

  [[nodiscard]] Triple triple() const override { return Triple(kTriple); }

  [[nodiscard]] std::string defaultLayout() const override {
    return triple().computeDataLayout(short_pointers_ ? "shortptr" : "");
  }

  [[nodiscard]] bool acceptsTriple(const Triple& triple) const override {
    return triple.getArch() == Triple::nvptx64 && triple.getOS() != Triple::NVCL;
  }

  [[nodiscard]] bool ownsIntrinsic(StringRef name) const override {
    return name.starts_with("llvm.nvvm.");
  }

  [[nodiscard]] bool isLegalCast(unsigned from, unsigned to) const override {
    using namespace NVPTXAS;
    const auto isShared = [](unsigned space) {
      return space == ADDRESS_SPACE_SHARED || space == ADDRESS_SPACE_SHARED_CLUSTER;
    };
    return from == ADDRESS_SPACE_GENERIC || to == ADDRESS_SPACE_GENERIC ||
           (isShared(from) && isShared(to));
  }

  [[nodiscard]] bool isKernel(const Function& function) const override {
    return function.getCallingConv() == CallingConv::PTX_Kernel;
  }

  // PTX has only letters, digits, '_' and '$' for its names. Any other byte becomes "$XX".
  [[nodiscard]] std::string symbolFor(StringRef name) const override {
    std::string symbol;
    for (const char c : name) {
      const bool fits = isAlpha(c) || c == '_' || c == '$' || (isDigit(c) && !symbol.empty());
      symbol += fits ? std::string(1, c) : "$" + toHex(StringRef(&c, 1));
    }
    return symbol;
  }

  [[nodiscard]] SmallVector<unsigned, 3> requiredBlock(const Function& kernel) const override {
    return dimensions(kernel, "nvvm.reqntid");
  }

  [[nodiscard]] std::optional<BlockLimits> blockLimits() const override {
    constexpr unsigned kMaxDepth = 64;
    return BlockLimits{.extents = {kMaxBlockSize, kMaxBlockSize, kMaxDepth},
                       .shared_bytes = Chip(job().target).sharedBytes()};
  }

  [[nodiscard]] std::optional<unsigned> maxBlockThreads(const Function& kernel) const override {
    const SmallVector<unsigned, 3> most = dimensions(kernel, "nvvm.maxntid");
    return most.empty() ? kMaxBlockSize : std::min<uint64_t>(threadsIn(most), kMaxBlockSize);
  }

  [[nodiscard]] bool requireBlock(Function& kernel, ArrayRef<unsigned> block) const override {
    const SmallVector<unsigned, 3> most = dimensions(kernel, "nvvm.maxntid");
    if (!most.empty() && threadsIn(block) > threadsIn(most)) return false;
    kernel.removeFnAttr("nvvm.maxntid");
    kernel.addFnAttr("nvvm.reqntid", std::to_string(block[0]) + "," + std::to_string(block[1]) +
                                         "," + std::to_string(block[2]));
    for (const auto [axis, extent] : zip(StringRef("xyz"), block)) {
      foldCalls(kernel, std::string("llvm.nvvm.read.ptx.sreg.ntid.") + axis, extent);
    }
    return true;
  }

  [[nodiscard]] std::optional<Align> argumentAlignment(const Argument& argument,
                                                       Type& type) const override {
    if (const MaybeAlign stated = argument.getParamStackAlign()) return stated;
    const Align natural = argument.getParent()->getDataLayout().getABITypeAlign(&type);
    return argument.hasByValAttr() ? std::max(natural, argument.getParamAlign().valueOrOne())
                                   : natural;
  }

  [[nodiscard]] bool isProvided(const GlobalValue& declaration) const override {
    return declaration.getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED ||
           (isa<Function>(declaration) && (is_contained(kDriverFunctions, declaration.getName()) ||
                                           declaration.getName().starts_with("__cuda_syscall_") ||
                                           declaration.getName() == "__nvvm_reflect"));
  }

  [[nodiscard]] std::optional<SplitRules> splitRules(const Module& module) const override {
    if (hasFullDebugInfo(module)) return std::nullopt;
    return SplitRules{};
  }

  [[nodiscard]] std::optional<MlirTarget> mlirTarget() const override {
    return MlirTarget{.vendor = &kNvidiaMlir, .chip = job().target, .subgroup_size = 32};
  }

  Error adopt(Module& module) override {
    module_ = &module;
    // The pointer size is the module's to say; the option only speaks for a module that is silent.
    if (!short_pointers_ &&
        module.getDataLayout().getPointerSize(NVPTXAS::ADDRESS_SPACE_SHARED) == 4 &&
        module.getDataLayout().getPointerSize() == 8) {
      PASSMILL_TRY(llvmOptions().set("nvptx-short-ptr", "true"));
    }
    for (Function& function : module) {
      if (!function.isDeclaration()) PASSMILL_TRY(checkFunction(function));
      // As a flag of the module, this reaches all of its parts.
      if (function.getFnAttribute("target-features").getValueAsString().contains("+ptx9")) {
        module.setModuleFlag(Module::Max, kNewestPtxFlag, 1U);
      }
      function.removeFnAttr("target-cpu");
      function.removeFnAttr("target-features");
    }
    if (Chip(job().target).number == 110 || Chip(job().target).number == 88 ||
        module.getModuleFlag(kNewestPtxFlag) != nullptr) {
      ptx_version_ = kNewestPtxVersion;
    }
    if (canAssemble()) ptx_version_ = std::min(ptx_version_, ptxas().ptxVersion());
    const unsigned asked = ptxVersionAskedFor(job().options, module);
    return asked != 0 ? usePtxVersion(asked) : Error::success();
  }

  TargetMachine& machine() override {
    if (machine_ == nullptr) {
      machine_ = createMachine(triple(), job().target, "+ptx" + std::to_string(ptx_version_));
    }
    return *machine_;
  }

  Error linkLibraries(Module& module) override {
    const auto* stated =
        mdconst::dyn_extract_or_null<ConstantInt>(module.getModuleFlag("nvvm-reflect-prec-sqrt"));
    const bool requested = any_of(job().options.backend_options(), [](StringRef option) {
      return option.starts_with("nvvm-reflect-add=");
    });
    if (!requested && (stated == nullptr || !stated->isZero())) {
      PASSMILL_TRY(llvmOptions().set("nvvm-reflect-add", "__CUDA_PREC_SQRT=1"));
    }

    if (none_of(undefinedSymbols(module),
                [](StringRef name) { return name.starts_with("__nv_"); })) {
      return Error::success();
    }
    if (!job().toolchain.cuda.has("libdevice")) {
      return compileError("the module calls libdevice, and the daemon has none: " + kInstallAdvice);
    }
    // libdevice has two modes. What the module or the request says of one holds for every call.
    const bool states_ftz = module.getModuleFlag("nvvm-reflect-ftz") != nullptr;
    std::map<MathModes, std::vector<CallBase*>> groups;
    for (const auto& [modes, calls] : relaxedCalls(module)) {
      const MathModes open = {
          .flush_denormals = modes.flush_denormals && !states_ftz,
          .approximate_sqrt = modes.approximate_sqrt && !requested && stated == nullptr};
      if (open != MathModes{}) append_range(groups[open], calls);
    }
    DeviceLibraries& cuda = job().toolchain.cuda;
    for (const auto& [modes, calls] : groups) {
      PASSMILL_TRY(cuda.linkCopy(module, {"libdevice"}, calls, [&](Module& copy) {
        if (modes.flush_denormals) answerReflection(copy, "__CUDA_FTZ", 1);
        if (modes.approximate_sqrt) answerReflection(copy, "__CUDA_PREC_SQRT", 0);
      }));
    }
    return cuda.link(module, {"libdevice"});
  }

  Error prepareCodegen(Module& module) override {
    PASSMILL_TRY(dropAliases(module));
    // Joining the parts' text merges these without their being visible.
    for (GlobalVariable& variable : module.globals()) {
      if (variable.hasAttribute(kWasLocalAttribute))
        variable.setLinkage(GlobalValue::InternalLinkage);
    }
    for (GlobalValue& value : module.global_values()) {
      const auto* function = dyn_cast<Function>(&value);
      const bool kernel = function != nullptr && isKernel(*function);
      // The back end mends local names itself.
      if ((value.hasLocalLinkage() && !kernel) || value.getName().starts_with("llvm.")) continue;
      const std::string symbol = symbolFor(value.getName());
      if (symbol == value.getName()) continue;
      if (!value.isDeclaration() && (kernel || function == nullptr)) {
        report(job().result, v1::SEVERITY_WARNING,
               "PTX cannot spell " + quoted(value) + "; look it up as '" + symbol + "'");
      }
      value.setName(symbol);
      if (value.getName() != symbol) {
        return compileError("two symbols of the module would be named '" + symbol + "' in PTX");
      }
    }
    return Error::success();
  }

  void isolatePart(Module& module, StringRef unique_suffix) override {
    renameCopies(module,
                 [&](StringRef name) { return symbolFor(name) + "$" + unique_suffix.str(); });
    // Line directives can be joined, and the DWARF sections that come with line tables cannot.
    directives_only_ = true;
  }

  Expected<std::string> emitObject(Module& module) override {
    auto ptx = runCodegen(module, machine(), CodeGenFileType::AssemblyFile, job());
    if (!ptx) return ptx;
    // LLVM asks for a debug build whenever there are line tables, and ptxas then stops optimizing.
    const size_t target = ptx->find("\n.target ");
    const size_t end = ptx->find('\n', target + 1);
    constexpr StringLiteral kDebug = ", debug";
    if (StringRef(*ptx).slice(target, end).ends_with(kDebug)) {
      if (!hasFullDebugInfo(module)) {
        ptx->erase(end - kDebug.size(), kDebug.size());
      } else if (job().options.opt_level() > 0) {
        report(
            job().result, v1::SEVERITY_WARNING,
            "ptxas does not optimize code with full debug information; line tables cost nothing");
      }
    }
    if (directives_only_) dropDwarfSections(*ptx);
    return ptx;
  }

  Expected<std::string> link(ArrayRef<StringRef> objects) override {
    StringRef ptx = objects.front();
    std::string joined;
    if (objects.size() > 1) {
      job().watch.start(Stage::kLink, "join-ptx");
      joined = joinPtx(std::vector<std::string_view>(objects.begin(), objects.end()));
      ptx = joined;
    }
    const bool text = job().options.emit() == v1::EMIT_ASM;
    v1::Requirements& needs = *job().result.mutable_requirements();
    needs.set_ptx_version(ptxVersionIn(ptx));
    needs.set_min_driver(
        std::to_string(text ? driverForPtx(needs.ptx_version())
                            : Chip(job().target).driverForCubin(ptxas().ptxVersion())));

    if (text && !canAssemble()) {
      KernelFacts facts;
      for (const v1::Kernel& kernel : job().result.kernels()) {
        if (ptx.contains(".entry " + kernel.symbol() + "(")) facts[kernel.symbol()];
      }
      PASSMILL_TRY(completeKernels(facts, job().result));
      return ptx.str();
    }
    // Only ptxas knows whether PTX is valid, and what resources it takes.
    auto cubin = assemble(ptx, /*joined=*/objects.size() > 1);
    if (!cubin) return cubin;
    if (text) return ptx.str();
    if (job().options.keep_ptx()) {
      job().result.mutable_ptx()->set_offset(cubin->size());
      job().result.mutable_ptx()->set_size(ptx.size());
      *cubin += ptx;
    }
    return cubin;
  }

 private:
  Expected<std::string> assemble(StringRef ptx, bool joined) {
    if (!ptxas().usable()) {
      return compileError("a cubin needs ptxas (" + ptxas().status() + "): " + kInstallAdvice +
                          "; --emit asm gives PTX without it");
    }
    if (!canAssemble()) {
      return compileError("the daemon's ptxas (CUDA " + ptxas().status() + ") does not support " +
                          job().target + "; --emit asm gives PTX without it");
    }
    std::vector<std::string> flags;
    if (!ptxasIsGiven("--opt-level")) flags = {"-O" + std::to_string(job().options.opt_level())};
    copy_if(job().options.ptxas_options(), std::back_inserter(flags),
            [](StringRef word) { return word != "--verbose"; });
    // The cubin records this number, so it cannot follow the machine or its load.
    if (joined && ptxas().canUseThreads() && ptx.size() <= kMaxThreadedPtxBytes)
      flags.insert(flags.end(), {"--split-compile", "8"});
    if (ptx.contains("\n\t.file\t") && !ptx.take_front(1024).contains(", debug\n") &&
        !ptxasIsGiven("--generate-line-info") && !ptxasIsGiven("--device-debug")) {
      flags.emplace_back("-lineinfo");
    }
    return ptxas().assemble(ptx, std::move(flags), job());
  }

  [[nodiscard]] const Ptxas& ptxas() const { return job().toolchain.ptxas; }
  [[nodiscard]] bool canAssemble() const { return ptxas().supports(job().target); }

  Error usePtxVersion(unsigned version) {
    ptx_version_ = version;
    const std::string name =
        "PTX " + std::to_string(version / 10) + "." + std::to_string(version % 10);
    if (canAssemble() && version > ptxas().ptxVersion()) {
      return compileError(name + " is too new for the daemon's ptxas (CUDA " + ptxas().status() +
                          ")");
    }
    if (none_of(subtargetInfo()->getAllProcessorFeatures(), [&](const SubtargetFeatureKV& feature) {
          return feature.Key == "ptx" + std::to_string(version);
        })) {
      return compileError("LLVM does not write " + name);
    }
    return Error::success();
  }

  [[nodiscard]] bool ptxasIsGiven(StringRef option) const {
    return any_of(job().options.ptxas_options(),
                  [&](StringRef word) { return word.split('=').first == option; });
  }

  // Their uses are resolved, and the host can look up no function but a kernel.
  static Error dropAliases(Module& module) {
    for (GlobalAlias& alias : make_early_inc_range(module.aliases())) {
      const auto* function = dyn_cast<Function>(alias.getAliasee());
      if (function == nullptr) {
        return compileError("PTX has no aliases of variables, and " + quoted(alias) + " is one");
      }
      if (alias.use_empty() && (function->isWeakForLinker() || alias.isWeakForLinker()))
        alias.eraseFromParent();
    }
    return Error::success();
  }

  static void dropDwarfSections(std::string& ptx) {
    const size_t start = ptx.find("\t.section\t.debug_abbrev");
    if (start != std::string::npos) ptx.erase(start);
  }

  [[nodiscard]] Error checkFunction(const Function& function) const {
    const StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
    if (!cpu.empty() && cpu != "generic" && !Chip(job().target).runsCodeFor(Chip(cpu))) {
      return compileError("function " + quoted(function) + " was built for " + cpu +
                          " (its \"target-cpu\"), and " + job().target + " cannot run that");
    }
    const uint64_t threads = threadsIn(requiredBlock(function));
    if (threads > kMaxBlockSize) {
      return compileError("function " + quoted(function) + " asks for blocks of " + Twine(threads) +
                          " threads; the limit of " + job().target + " is " + Twine(kMaxBlockSize));
    }
    return Error::success();
  }

  bool short_pointers_;
  bool directives_only_ = false;
  unsigned ptx_version_ = kUsualPtxVersion;
  const Module* module_ = nullptr;
  std::unique_ptr<TargetMachine> machine_;
};

void initialize() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

void describe(const Toolchain& toolchain, v1::DescribeResponse& description) {
  const Ptxas& ptxas = toolchain.ptxas;
  v1::Component& assembler = *description.add_components();
  assembler.set_name("ptxas");
  assembler.set_found(ptxas.usable());
  if (ptxas.usable()) assembler.set_version(ptxas.status());
  assembler.set_detail(ptxas.usable() ? "CUDA " + ptxas.status() + ", " + ptxas.path()
                                      : (ptxas.status() + ": " + kInstallAdvice).str());
  v1::Component& library = *description.add_components();
  library.set_name("libdevice");
  library.set_found(toolchain.cuda.has("libdevice"));
  library.set_detail(library.found() ? toolchain.setup.libdevice() : kInstallAdvice.str());

  const std::unique_ptr<MCSubtargetInfo> subtarget = subtargetInfo();
  SmallVector<StringRef> chips;
  for (const SubtargetSubTypeKV& chip : subtarget->getAllProcessorDescriptions()) {
    if (Chip(chip.Key).number >= 50) chips.push_back(chip.Key);
  }
  sort(chips, [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  for (const StringRef chip : chips) {
    v1::Target& target = *description.add_targets();
    target.set_name(chip.str());
    target.set_vendor(v1::VENDOR_NVIDIA);
    if (!ptxas.supports(chip)) target.set_caveat("PTX only");
  }
}

std::unique_ptr<Backend> create(const JobContext& job) {
  return job.target.starts_with("sm_") ? std::make_unique<NvptxBackend>(job) : nullptr;
}

std::string targetNamedBy(const Module& module) {
  return namedCpu(module).starts_with("sm_") ? namedCpu(module).str() : "";
}

}  // namespace

const Vendor kNvptx = {initialize, describe, create, targetNamedBy};

}  // namespace passmill::compiler
