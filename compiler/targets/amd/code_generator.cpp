#include "compiler/targets/amd/code_generator.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/TargetParser.h>
#include <llvm/Transforms/IPO/Internalize.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/blame.h"
#include "compiler/llvm/codegen.h"
#include "compiler/llvm/part_symbols.h"
#include "compiler/targets/amd/code_object_version.h"
#include "compiler/targets/amd/target.h"

namespace passmill::compiler::amd {

using namespace llvm;

namespace {

// "-xnack" for "gfx90a:xnack-".
SmallVector<std::string> targetIdFeatures(const Target& target) {
  SmallVector<StringRef> settings;
  SplitString(target.name.split(':').second, settings, ":");
  SmallVector<std::string> features;
  for (const StringRef setting : settings)
    features.push_back((setting.take_back() + setting.drop_back()).str());
  return features;
}

Error checkFunction(const Function& function, const Target& target,
                    ArrayRef<std::string> id_features) {
  const StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
  if (!cpu.empty() && cpu != "generic" &&
      AMDGPU::getCanonicalArchName(target.triple, cpu) != target.chip) {
    return compileError("function " + quoted(function) + " was built for " + cpu +
                        " (its \"target-cpu\"), not for " + target.chip);
  }
  for (const StringRef feature : featuresOf(function)) {
    const std::string opposite =
        ((feature.starts_with("+") ? "-" : "+") + feature.drop_front()).str();
    if (is_contained(id_features, opposite)) {
      return compileError("function " + quoted(function) + " was built with " + feature +
                          ", which conflicts with " + target.name);
    }
  }
  const unsigned most = target.abi->maxBlockThreads(function);
  const uint64_t required = threadsIn(target.abi->requiredBlock(function));
  if (std::max<uint64_t>(most, required) > kMaxBlockSize) {
    return compileError("function " + quoted(function) + " asks for workgroups of " +
                        Twine(std::max<uint64_t>(most, required)) + " threads; the limit of " +
                        target.chip + " is " + Twine(kMaxBlockSize));
  }
  return Error::success();
}

Expected<unsigned> chooseWaveSize(const Module& module, const Target& target) {
  const AMDGPU::IsaVersion version = AMDGPU::getIsaVersion(target.chip);
  const bool has_32 = version.Major >= 10;
  const bool has_64 = version.Major < 12 || (version.Major == 12 && version.Minor < 5);
  unsigned wave_size = target.subgroup_size;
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
        return compileError(wish + ", which " + target.chip + " does not have");
      }
      if (chooser != nullptr && size != wave_size) {
        return compileError(wish + ", and function " + quoted(*chooser) + " for " +
                            Twine(wave_size));
      }
      chooser = &function;
      wave_size = size;
    }
  }
  return wave_size;
}

// Setting up this back end's subtarget takes as long as compiling a small kernel. Without LLVM's
// options, a machine depends on nothing but its key here, so jobs share it.
std::shared_ptr<TargetMachine> machineFor(const Target& target, StringRef features,
                                          const v1::Options& options) {
  const auto create = [&] { return createMachine(target.triple, target.chip, features, options); };
  if (setsLlvmOptions(options)) return create();

  static StringMap<std::shared_ptr<TargetMachine>> machines;
  constexpr size_t kMaxMachines = 16;
  if (machines.size() > kMaxMachines) machines.clear();
  std::shared_ptr<TargetMachine>& shared =
      machines[(target.chip + " " + features + " " + Twine(options.opt_level()) + " " +
                Twine(options.fp_contract()) + " " + Twine(options.emit()))
                   .str()];
  if (shared == nullptr) shared = create();
  return shared;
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

class Generator : public CodeGenerator {
 public:
  Generator(Module& module, Scope scope, const Target& target, RocmLibraries& libraries,
            const LibraryVariant& variant, const JobContext& job)
      : module_(module),
        scope_(scope),
        target_(target),
        libraries_(libraries),
        variant_(variant),
        job_(job),
        features_(targetIdFeatures(target)) {
    features_.push_back("+wavefrontsize" + std::to_string(variant.wave_size));
    stampFeatures();
    machine_ = machineFor(target, join(features_, ","), job.options);
  }

  TargetMachine& machine() override { return *machine_; }

  void internalize() override {
    if (!hidesSymbols()) return;
    for (GlobalVariable& variable : module_.globals()) {
      // The module's own control constants must last until the libraries are linked. Local ones
      // belong to library code that is linked already.
      if (variable.hasInitializer() && !variable.hasLocalLinkage() &&
          target_.ir->isControl(variable.getName())) {
        variable.setLinkage(GlobalValue::WeakODRLinkage);
      }
    }
    // Variables stay visible, since the host looks them up by name.
    const bool drops_unused =
        scope_ == Scope::kWholeModule && backendOption(job_.options, kInternalizeOption) == "true";
    internalizeModule(module_, [&](const GlobalValue& value) {
      const auto* function = dyn_cast<Function>(&value);
      if (hasLibraryPrefix(value.getName())) return true;
      if (function != nullptr) return target_.abi->isKernel(*function);
      value.removeDeadConstantUsers();
      return !drops_unused || !value.use_empty();
    });
  }

  Error linkLibraries() override {
    Expected<bool> linked = libraries_.link(module_, variant_);
    if (!linked) return linked.takeError();
    if (*linked) stampFeatures();
    if (hidesSymbols()) {
      internalizeModule(
          module_, [](const GlobalValue& value) { return !hasLibraryPrefix(value.getName()); });
    }
    return Error::success();
  }

  Error linkLibrariesInto(Module& other) override {
    return libraries_.link(other, variant_).takeError();
  }

  Error legalize() override {
    foldControlConstants(module_);
    // A function's features override the chip's, so the back end would use instructions that the
    // chip lacks, or delete the function.
    StringMap<bool> clang_features;
    AMDGPU::fillAMDGPUFeatureMap(target_.chip, target_.triple, clang_features);
    const MCSubtargetInfo& subtarget = *machine_->getMCSubtargetInfo();
    StringSet<> lacking;
    for (const SubtargetFeatureKV& feature : subtarget.getAllProcessorFeatures()) {
      const StringRef name = feature.Key;
      if ((name.contains("-inst") || name == "dpp") && !subtarget.hasFeature(feature.Value) &&
          !clang_features.lookup(name)) {
        lacking.insert(name);
      }
    }
    for (const Function& function : module_) {
      if (function.isDeclaration()) continue;
      for (StringRef feature : featuresOf(function)) {
        if (feature.consume_front("+") && lacking.contains(feature)) {
          return compileError("function " + quoted(function) + " needs the feature '" + feature +
                              "', which " + target_.chip + " does not have");
        }
      }
    }
    return subtarget.checkFeatures("+clusters") ? Error::success()
                                                : refuseClusters(module_, target_.chip);
  }

  Expected<std::string> emitObject(StringRef unique_suffix) override {
    const bool text = job_.options.emit() == v1::EMIT_ASM;
    if (scope_ == Scope::kLinkedPart) {
      // lld keeps local names apart, and one text does not.
      if (text)
        renameCopies(module_, [&](StringRef name) { return (name + "." + unique_suffix).str(); });
      // A private function has no symbol, and the linking of parts finds the end of their code by
      // the symbols.
      for (Function& function : module_) {
        if (function.hasPrivateLinkage()) function.setLinkage(GlobalValue::InternalLinkage);
      }
    }
    return runCodegen(module_, *machine_,
                      text ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile, job_);
  }

 private:
  [[nodiscard]] bool hidesSymbols() const {
    if (const auto asked = backendOption(job_.options, kInternalizeOption)) return *asked == "true";
    // A module without kernels is a library, all of which is wanted.
    return scope_ != Scope::kWholeModule || any_of(module_, [&](const Function& function) {
             return !function.isDeclaration() && target_.abi->isKernel(function);
           });
  }

  // A function's features replace the machine's, so each must state the target's own. That also
  // carries the module's wave size into its parts.
  void stampFeatures() {
    for (Function& function : module_) {
      if (function.isDeclaration()) continue;
      if (function.getFnAttribute("target-cpu").getValueAsString() != target_.chip) {
        function.removeFnAttr("target-cpu");
      }
      SmallVector<StringRef> features = featuresOf(function);
      erase_if(features, [](StringRef feature) {
        return isTargetIdFeature(feature) || feature.drop_front().starts_with("wavefrontsize");
      });
      append_range(features, features_);
      function.addFnAttr("target-features", join(features, ","));
    }
  }

  Module& module_;
  Scope scope_;
  const Target& target_;
  RocmLibraries& libraries_;
  LibraryVariant variant_;
  const JobContext& job_;
  // The target's own, and the wave size.
  SmallVector<std::string> features_;
  std::shared_ptr<TargetMachine> machine_;
};

}  // namespace

Expected<std::unique_ptr<CodeGenerator>> adoptModule(Module& module, Scope scope,
                                                     const Target& target, RocmLibraries& libraries,
                                                     const JobContext& job) {
  const SmallVector<std::string> id_features = targetIdFeatures(target);
  for (const Function& function : module) {
    if (!function.isDeclaration()) PASSMILL_TRY(checkFunction(function, target, id_features));
  }
  LibraryVariant variant{.chip = target.chip, .wave_size = 0, .code_object_version = 0};
  PASSMILL_TRY(chooseWaveSize(module, target).moveInto(variant.wave_size));
  PASSMILL_TRY(adoptCodeObjectVersion(module, job.options.code_object_version(), target.chip)
                   .moveInto(variant.code_object_version));
  return std::make_unique<Generator>(module, scope, target, libraries, variant, job);
}

}  // namespace passmill::compiler::amd
