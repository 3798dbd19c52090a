// AMD GPUs: code objects for the HSA runtime, with the ROCm device libraries.
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/TargetParser.h>
#include <llvm/Transforms/IPO/Internalize.h>
#include <llvm/Transforms/Utils/Local.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/toolchain.h"
#include "compiler/llvm/blame.h"
#include "compiler/llvm/codegen.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/llvm/optimize.h"
#include "compiler/llvm/specialize.h"
#include "compiler/split/isolate.h"
#include "compiler/targets/amd/code_object.h"
#include "compiler/targets/amd/code_object_version.h"
#include "compiler/targets/amd/isa_text.h"
#include "compiler/targets/amd/mlir/vendor.h"
#include "compiler/targets/backend.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

constexpr unsigned kMaxBlockSize = 1024;
constexpr StringLiteral kInstallAdvice =
    "install ROCm 6 or newer, or conda-forge's rocm-device-libs (scripts/setup does that where "
    "micromamba exists), or give the daemon --rocm-device-libs";

SmallVector<StringRef> featuresOf(const Function& function) {
  SmallVector<StringRef> features;
  SplitString(function.getFnAttribute("target-features").getValueAsString(), features, ",");
  return features;
}

bool isTargetIdFeature(StringRef feature) {
  return feature.drop_front() == "xnack" || feature.drop_front() == "sramecc";
}

bool hasLibraryPrefix(StringRef name) {
  return name.starts_with("__ocml_") || name.starts_with("__ockl_") ||
         name.starts_with(kRocmControlPrefix);
}

// OpenCL's built-in functions have mangled names, which only opencl.bc can tell from the user's.
bool mayCallOpenCl(const Module& module, ArrayRef<StringRef> undefined) {
  return any_of(undefined, [&](StringRef name) {
    return name == "printf" || name == "__printf_alloc" ||
           (!hasLibraryPrefix(name) && (name.starts_with("_Z") || name.starts_with("__")) &&
            module.getFunction(name) != nullptr);
  });
}

std::string isaLibrary(StringRef chip) { return ("oclc_isa_version_" + chip.drop_front(3)).str(); }

// Library code branches on the control constants, and the arms for other chips do not compile for
// this one. The optimizer removes those arms; this does so when it has not run.
void foldControlConstants(Module& module) {
  SetVector<Function*> changed;
  for (GlobalVariable& control : module.globals()) {
    if (!control.getName().starts_with(kRocmControlPrefix) || !control.isConstant()) continue;
    for (const WeakVH& user : SmallVector<WeakVH>(control.users())) {
      auto* load = dyn_cast_or_null<LoadInst>(user);
      Constant* value = load ? ConstantFoldInstruction(load, module.getDataLayout()) : nullptr;
      if (value == nullptr) continue;
      changed.insert(load->getFunction());
      replaceAndRecursivelySimplify(load, value);
    }
  }
  for (Function* function : changed) removeUnreachableBlocks(*function);
  if (!changed.empty()) removeUnreachable(module);
}

// For a chip without clusters, the back end takes a block's place in its cluster to be poison.
Error refuseClusters(const Module& module, StringRef target) {
  for (const Function& function : module) {
    if (!function.getName().starts_with("llvm.amdgcn.cluster.") || function.use_empty()) continue;
    const auto& call = *cast<Instruction>(*function.user_begin());
    return compileError(cannotCompile(call, quoted(function), target), locationOf(call));
  }
  return Error::success();
}

class AmdgpuBackend : public Backend {
 public:
  explicit AmdgpuBackend(const JobContext& job) : Backend(job) {
    const auto [chip, settings] = StringRef(job.target).split(':');
    chip_ = chip;
    SmallVector<StringRef> pieces;
    SplitString(settings, pieces, ":");
    for (const StringRef piece : pieces) {
      target_id_features_.push_back((piece.take_back() + piece.drop_back()).str());
    }
  }

  [[nodiscard]] Triple triple() const override { return Triple("amdgcn-amd-amdhsa"); }

  [[nodiscard]] bool acceptsTriple(const Triple& triple) const override {
    return triple.isAMDGCN() && (triple.getOS() == Triple::AMDHSA || triple.isOSUnknown());
  }

  [[nodiscard]] bool ownsIntrinsic(StringRef name) const override {
    return name.starts_with("llvm.amdgcn.");
  }

  [[nodiscard]] bool isLegalCast(unsigned from, unsigned to) const override {
    using namespace AMDGPUAS;
    const auto isBuffer = [](unsigned space) {
      return space >= BUFFER_FAT_POINTER && space <= BUFFER_STRIDED_POINTER;
    };
    if (isBuffer(from) || isBuffer(to)) return isBuffer(to);
    if (from == REGION_ADDRESS || to == REGION_ADDRESS) return false;
    return from == FLAT_ADDRESS || to == FLAT_ADDRESS ||
           (AMDGPU::isExtendedGlobalAddrSpace(from) && AMDGPU::isExtendedGlobalAddrSpace(to));
  }

  [[nodiscard]] bool requireBlock(Function& kernel, ArrayRef<unsigned> block) const override {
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
    return least <= threads && threads <= most && Backend::requireBlock(kernel, block);
  }

  [[nodiscard]] std::optional<BlockLimits> blockLimits() const override {
    uint64_t kibibytes = 64;
    if (chip_ == "gfx950") kibibytes = 160;
    if (chip_.starts_with("gfx125")) kibibytes = 320;
    return BlockLimits{.extents = {kMaxBlockSize, kMaxBlockSize, kMaxBlockSize},
                       .shared_bytes = kibibytes << 10};
  }

  [[nodiscard]] std::optional<unsigned> maxBlockThreads(const Function& kernel) const override {
    unsigned most = kMaxBlockSize;
    const StringRef sizes = kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString();
    sizes.split(',').second.trim().getAsInteger(10, most);
    return most;
  }

  [[nodiscard]] bool isKernel(const Function& function) const override {
    return function.getCallingConv() == CallingConv::AMDGPU_KERNEL;
  }

  [[nodiscard]] std::optional<Align> argumentAlignment(const Argument& argument,
                                                       Type& type) const override {
    return argument.getParent()->getDataLayout().getValueOrABITypeAlignment(
        argument.hasByRefAttr() ? argument.getParamAlign() : MaybeAlign(), &type);
  }

  [[nodiscard]] bool isProvided(const GlobalValue& declaration) const override {
    // Workgroup memory of no size is the dynamic kind, which the launch sizes.
    if (declaration.getAddressSpace() == AMDGPUAS::LOCAL_ADDRESS) {
      return declaration.getDataLayout().getTypeAllocSize(declaration.getValueType()).isZero();
    }
    // The back end turns OpenCL's printf into writes to a buffer.
    return declaration.getName() == "printf" &&
           declaration.getParent()->getNamedMetadata("opencl.ocl.version") != nullptr;
  }

  [[nodiscard]] std::string explainUndefined(StringRef name) const override {
    if (!hasLibraryPrefix(name)) return Backend::explainUndefined(name);
    return ("the daemon's ROCm device libraries do not define it; if they are too old, " +
            kInstallAdvice)
        .str();
  }

  [[nodiscard]] std::optional<SplitRules> splitRules(const Module& module) const override {
    // Buffered printf numbers its format strings across the module.
    if (module.getNamedMetadata("llvm.printf.fmts") != nullptr ||
        module.getFunction("printf") != nullptr) {
      return std::nullopt;
    }
    // The libraries would call the module's own version of a library function.
    for (const Function& function : module) {
      if (!function.isDeclarationForLinker() && !function.hasLocalLinkage() &&
          hasLibraryPrefix(function.getName())) {
        return std::nullopt;
      }
    }
    return SplitRules{.control_prefix = kRocmControlPrefix,
                      .stateful_prefix = "__ockl_dm_",
                      .directives_are_global = true,
                      .host_sees_functions = true};
  }

  [[nodiscard]] std::optional<MlirTarget> mlirTarget() const override {
    return MlirTarget{.vendor = &kAmdMlir, .chip = chip_, .subgroup_size = usualWaveSize()};
  }

  // The schedulers behind this intrinsic count instructions in static variables.
  [[nodiscard]] bool taintsProcess(const Module& module) const override {
    return module.getFunction("llvm.amdgcn.iglp.opt") != nullptr;
  }

  Error adopt(Module& module) override {
    for (const Function& function : module) {
      if (!function.isDeclaration()) PASSMILL_TRY(checkFunction(function));
    }
    PASSMILL_TRY(chooseWaveSize(module));
    PASSMILL_TRY(adoptCodeObjectVersion(module, job().options.code_object_version(), chip_)
                     .moveInto(code_object_version_));
    stampFeatures(module);
    return Error::success();
  }

  TargetMachine& machine() override {
    if (machine_ != nullptr) return *machine_;
    SmallVector<std::string> features = target_id_features_;
    features.push_back(waveFeature());
    const auto create = [&] { return createMachine(triple(), chip_, join(features, ",")); };
    if (any_of(job().options.backend_options(), isForLlvm)) return *(machine_ = create());

    // Setting up this back end's subtarget takes as long as compiling a small kernel. Without
    // LLVM's options, a machine depends on nothing but this key.
    static StringMap<std::shared_ptr<TargetMachine>> machines;
    constexpr size_t kMaxMachines = 16;
    if (machines.size() > kMaxMachines) machines.clear();
    const v1::Options& options = job().options;
    std::shared_ptr<TargetMachine>& shared =
        machines[(job().target + " " + waveFeature() + " " + Twine(options.opt_level()) + " " +
                  Twine(options.fp_contract()) + " " + Twine(options.emit()))
                     .str()];
    if (shared == nullptr) shared = create();
    return *(machine_ = shared);
  }

  void internalize(Module& module, bool is_part) override {
    const auto& options = job().options.backend_options();
    const bool as_clang = is_contained(options, "amdgpu-internalize-symbols=true");
    // A module without kernels is a library, all of which is wanted.
    const bool library = !is_part && !as_clang && job().result.kernels().empty();
    if (library || is_contained(options, "amdgpu-internalize-symbols=false")) return;
    for (GlobalVariable& variable : module.globals()) {
      // The module's own control constants must last until the libraries are linked. Local ones
      // belong to library code that is linked already.
      if (variable.hasInitializer() && !variable.hasLocalLinkage() &&
          variable.getName().starts_with(kRocmControlPrefix)) {
        variable.setLinkage(GlobalValue::WeakODRLinkage);
      }
    }
    // Variables stay visible, since the host looks them up by name.
    internalizeModule(module, [&](const GlobalValue& value) {
      const auto* function = dyn_cast<Function>(&value);
      if (hasLibraryPrefix(value.getName())) return true;
      if (function != nullptr) return isKernel(*function);
      value.removeDeadConstantUsers();
      return !as_clang || is_part || !value.use_empty();
    });
    internalized_ = true;
  }

  Error linkLibraries(Module& module) override {
    const std::vector<StringRef> undefined = undefinedSymbols(module);
    const bool opencl = mayCallOpenCl(module, undefined);
    const bool certain = any_of(undefined, hasLibraryPrefix) ||
                         (opencl && module.getNamedMetadata("opencl.ocl.version") != nullptr);
    if (certain || opencl) {
      Error unusable = checkLibraries();
      if (!unusable) {
        DeviceLibraries& rocm = job().toolchain.rocm;
        for (const auto& [modes, calls] : relaxedCalls(module))
          PASSMILL_TRY(rocm.linkCopy(module, librariesFor(modes, opencl), calls));
        PASSMILL_TRY(rocm.link(module, librariesFor(MathModes{}, opencl)));
        stampFeatures(module);
      } else if (certain) {
        return unusable;
      } else {
        consumeError(std::move(unusable));
      }
    }
    if (internalized_) {
      internalizeModule(
          module, [](const GlobalValue& value) { return !hasLibraryPrefix(value.getName()); });
    }
    return Error::success();
  }

  Error prepareCodegen(Module& module) override {
    foldControlConstants(module);
    // A function's features override the chip's, so the back end would use instructions that the
    // chip lacks, or delete the function.
    StringMap<bool> clang_features;
    AMDGPU::fillAMDGPUFeatureMap(chip_, triple(), clang_features);
    const MCSubtargetInfo& subtarget = *machine().getMCSubtargetInfo();
    StringSet<> lacking;
    for (const SubtargetFeatureKV& feature : subtarget.getAllProcessorFeatures()) {
      const StringRef name = feature.Key;
      if ((name.contains("-inst") || name == "dpp") && !subtarget.hasFeature(feature.Value) &&
          !clang_features.lookup(name)) {
        lacking.insert(name);
      }
    }
    for (const Function& function : module) {
      if (function.isDeclaration()) continue;
      for (StringRef feature : featuresOf(function)) {
        if (feature.consume_front("+") && lacking.contains(feature)) {
          return compileError("function " + quoted(function) + " needs the feature '" + feature +
                              "', which " + chip_ + " does not have");
        }
      }
    }
    return subtarget.checkFeatures("+clusters") ? Error::success() : refuseClusters(module, chip_);
  }

  // lld keeps local names apart, and one text does not. A private function has no symbol, and the
  // linking of parts finds the end of their code by the symbols.
  void isolatePart(Module& module, StringRef unique_suffix) override {
    if (emitsText()) {
      renameCopies(module, [&](StringRef name) { return (name + "." + unique_suffix).str(); });
    }
    for (Function& function : module) {
      if (function.hasPrivateLinkage()) function.setLinkage(GlobalValue::InternalLinkage);
    }
  }

  Expected<std::string> emitObject(Module& module) override {
    return runCodegen(module, machine(),
                      emitsText() ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile,
                      job());
  }

  Expected<std::string> link(ArrayRef<StringRef> objects) override {
    job().watch.start(Stage::kLink, emitsText() ? "join-isa" : "lld");
    auto output = emitsText() ? joinIsa(objects) : linkCodeObject(objects);
    if (!output) return output;
    job().watch.start(Stage::kValidate, "read-kernels");
    auto facts = emitsText() ? readIsaText(*output) : readCodeObject(*output);
    if (!facts) return facts.takeError();
    PASSMILL_TRY(completeKernels(*facts, job().result));
    *job().result.mutable_requirements() = rocmRequirements(*output, chip_);
    return output;
  }

 private:
  [[nodiscard]] bool emitsText() const { return job().options.emit() == v1::EMIT_ASM; }

  [[nodiscard]] unsigned usualWaveSize() const {
    return AMDGPU::getIsaVersion(chip_).Major >= 10 ? 32 : 64;
  }

  [[nodiscard]] std::string waveFeature() const {
    return "+wavefrontsize" + std::to_string(wave_size_);
  }

  [[nodiscard]] Error checkFunction(const Function& function) const {
    const StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
    if (!cpu.empty() && cpu != "generic" && AMDGPU::getCanonicalArchName(triple(), cpu) != chip_) {
      return compileError("function " + quoted(function) + " was built for " + cpu +
                          " (its \"target-cpu\"), not for " + chip_);
    }
    for (const StringRef feature : featuresOf(function)) {
      const std::string opposite =
          ((feature.starts_with("+") ? "-" : "+") + feature.drop_front()).str();
      if (is_contained(target_id_features_, opposite)) {
        return compileError("function " + quoted(function) + " was built with " + feature +
                            ", which conflicts with " + job().target);
      }
    }
    const unsigned most = maxBlockThreads(function).value_or(0);
    const uint64_t required = threadsIn(requiredBlock(function));
    if (std::max<uint64_t>(most, required) > kMaxBlockSize) {
      return compileError("function " + quoted(function) + " asks for workgroups of " +
                          Twine(std::max<uint64_t>(most, required)) + " threads; the limit of " +
                          chip_ + " is " + Twine(kMaxBlockSize));
    }
    return Error::success();
  }

  Error chooseWaveSize(const Module& module) {
    const AMDGPU::IsaVersion version = AMDGPU::getIsaVersion(chip_);
    const bool has_32 = version.Major >= 10;
    const bool has_64 = version.Major < 12 || (version.Major == 12 && version.Minor < 5);
    wave_size_ = usualWaveSize();
    const Function* chooser = nullptr;
    for (const Function& function : module) {
      if (function.isDeclaration()) continue;
      for (StringRef feature : featuresOf(function)) {
        unsigned size = 0;
        if (!feature.consume_front("+wavefrontsize") || feature.getAsInteger(10, size)) continue;
        const std::string wish =
            "function " + quoted(function) + " asks for a wave size of " + feature.str();
        const bool available = (size == 32 && has_32) || (size == 64 && has_64);
        if (!available) {
          return compileError(wish + ", which " + chip_ + " does not have");
        }
        if (chooser != nullptr && size != wave_size_) {
          return compileError(wish + ", and function " + quoted(*chooser) + " for " +
                              Twine(wave_size_));
        }
        chooser = &function;
        wave_size_ = size;
      }
    }
    return Error::success();
  }

  // A function's features replace the machine's, so each must state the target's own. That also
  // carries the module's wave size into its parts.
  void stampFeatures(Module& module) const {
    const std::string wave = waveFeature();
    for (Function& function : module) {
      if (function.isDeclaration()) continue;
      if (function.getFnAttribute("target-cpu").getValueAsString() != chip_) {
        function.removeFnAttr("target-cpu");
      }
      SmallVector<StringRef> features = featuresOf(function);
      erase_if(features, [](StringRef feature) {
        return isTargetIdFeature(feature) || feature.drop_front().starts_with("wavefrontsize");
      });
      append_range(features, target_id_features_);
      features.push_back(wave);
      function.addFnAttr("target-features", join(features, ","));
    }
  }

  [[nodiscard]] std::string abiLibrary() const {
    return "oclc_abi_version_" + std::to_string(code_object_version_ * 100);
  }

  [[nodiscard]] Error checkLibraries() const {
    const DeviceLibraries& rocm = job().toolchain.rocm;
    if (!rocm.has("ocml") || !rocm.has("ockl")) {
      return compileError("the module calls the ROCm device libraries, and the daemon has none: " +
                          kInstallAdvice);
    }
    for (const std::string& name : {isaLibrary(chip_), abiLibrary()}) {
      if (rocm.has(name)) continue;
      return compileError("the daemon's ROCm device libraries are too old for " + chip_ +
                          " with code object version " + Twine(code_object_version_) +
                          " (they have no " + name + ".bc): " + kInstallAdvice);
    }
    return Error::success();
  }

  [[nodiscard]] std::vector<std::string> librariesFor(const MathModes& modes, bool opencl) const {
    const auto control = [](StringRef name, bool on) {
      return ("oclc_" + name + (on ? "_on" : "_off")).str();
    };
    return {opencl ? "opencl" : "",
            "ocml",
            "ockl",
            control("daz_opt", modes.flush_denormals),
            control("finite_only", modes.finite_only),
            control("unsafe_math", modes.unsafe),
            control("correctly_rounded_sqrt", !modes.approximate_sqrt),
            control("wavefrontsize64", wave_size_ == 64),
            isaLibrary(chip_),
            abiLibrary()};
  }

  StringRef chip_;
  // Such as "-xnack".
  SmallVector<std::string> target_id_features_;
  unsigned wave_size_ = 0;
  unsigned code_object_version_ = 0;
  bool internalized_ = false;
  std::shared_ptr<TargetMachine> machine_;
};

void initialize() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
}

void describe(const Toolchain& toolchain, v1::DescribeResponse& description) {
  const bool found = toolchain.rocm.has("ocml") && toolchain.rocm.has("ockl");
  v1::Component& libraries = *description.add_components();
  libraries.set_name("ROCm device libraries");
  libraries.set_found(found);
  libraries.set_detail(found ? toolchain.setup.rocm_device_libs() : kInstallAdvice.str());

  SmallVector<StringRef> chips;
  AMDGPU::fillValidArchListAMDGCN(chips);
  for (const StringRef chip : chips) {
    // The others are old marketing names, and chips without the HSA runtime.
    if (!chip.starts_with("gfx") || AMDGPU::getIsaVersion(chip).Major < 7) continue;
    v1::Target& target = *description.add_targets();
    target.set_name(chip.str());
    target.set_vendor(v1::VENDOR_AMD);
    const unsigned attributes = AMDGPU::getArchAttrAMDGCN(AMDGPU::parseArchAMDGCN(chip));
    if ((attributes & AMDGPU::FEATURE_SRAMECC) != 0) target.add_features("sramecc");
    if ((attributes & AMDGPU::FEATURE_XNACK) != 0) target.add_features("xnack");
    if (!toolchain.rocm.has(isaLibrary(chip))) target.set_caveat("no device libraries");
  }
}

std::unique_ptr<Backend> create(const JobContext& job) {
  return job.target.starts_with("gfx") ? std::make_unique<AmdgpuBackend>(job) : nullptr;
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

}  // namespace

const Vendor kAmdgpu = {initialize, describe, create, targetNamedBy};

}  // namespace passmill::compiler
