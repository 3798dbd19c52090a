#include "compiler/targets/nvidia/code_generator.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/NVPTXAddrSpace.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/codegen.h"
#include "compiler/llvm/part_symbols.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/ptx_version.h"
#include "compiler/targets/nvidia/target.h"

namespace llvm {
// The back end remembers annotations by the address of their module, and forgets them only when it
// gets to the end of one. Its header is not installed.
void clearAnnotationCache(const Module* module);
}  // namespace llvm

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

// New enough for all but the latest chips, and old enough for drivers of CUDA 12.9.
constexpr unsigned kUsualPtxVersion = 88;
constexpr unsigned kNewestPtxVersion = 90;
constexpr StringLiteral kNewestPtxFlag = "passmill-newest-ptx";

Error checkFunction(const Function& function, const Target& target) {
  const StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
  if (!cpu.empty() && cpu != "generic" && !Chip(target.name).runsCodeFor(Chip(cpu))) {
    return compileError("function " + quoted(function) + " was built for " + cpu +
                        " (its \"target-cpu\"), and " + target.name + " cannot run that");
  }
  const uint64_t threads = threadsIn(target.abi->requiredBlock(function));
  if (threads > kMaxBlockSize) {
    return compileError("function " + quoted(function) + " asks for blocks of " + Twine(threads) +
                        " threads; the limit of " + target.name + " is " + Twine(kMaxBlockSize));
  }
  return Error::success();
}

Expected<unsigned> choosePtxVersion(const Module& module, const Target& target, const Ptxas& ptxas,
                                    const v1::Options& options) {
  StringRef release = chosenRelease(options);
  if (release.empty() && ptxas.supports(target.chip)) release = ptxas.status();
  const unsigned most = release.empty() ? UINT_MAX : newestPtxOf(release);
  if (most < Chip(target.name).firstPtxVersion())
    return compileError("the ptxas of CUDA " + release + " does not support " + target.name);
  const unsigned asked = ptxVersionAskedFor(options, module);
  if (asked == 0) {
    const bool needs_newest = target.generation == 110 || target.generation == 88 ||
                              module.getModuleFlag(kNewestPtxFlag) != nullptr;
    return std::min(needs_newest ? kNewestPtxVersion : kUsualPtxVersion, most);
  }
  const std::string name = "PTX " + std::to_string(asked / 10) + "." + std::to_string(asked % 10);
  if (asked > most) {
    return compileError(name + " is too new for the daemon's ptxas (CUDA " + release + ")");
  }
  if (none_of(subtargetInfo()->getAllProcessorFeatures(), [&](const SubtargetFeatureKV& feature) {
        return feature.Key == "ptx" + std::to_string(asked);
      })) {
    return compileError("LLVM does not write " + name);
  }
  return asked;
}

// Their uses are resolved, and the host can look up no function but a kernel.
Error dropAliases(Module& module) {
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

void dropDwarfSections(std::string& ptx) {
  const size_t start = ptx.find("\t.section\t.debug_abbrev");
  if (start != std::string::npos) ptx.erase(start);
}

class Generator : public CodeGenerator {
 public:
  Generator(Module& module, Scope scope, const Target& target, CudaTools& tools,
            unsigned ptx_version, const JobContext& job)
      : module_(module), scope_(scope), target_(target), tools_(tools), job_(job) {
    // The pointer size is the module's to say; the option only speaks for a module that is silent.
    const DataLayout& layout = module.getDataLayout();
    if (backendOption(job.options, kShortPointersOption) != "true" &&
        layout.getPointerSize(NVPTXAS::ADDRESS_SPACE_SHARED) == 4 && layout.getPointerSize() == 8) {
      cantFail(llvm_options_.set(kShortPointersOption, "true"));
    }
    machine_ = createMachine(target.triple, target.chip, "+ptx" + std::to_string(ptx_version),
                             job.options);
  }
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator() override { clearAnnotationCache(&module_); }

  TargetMachine& machine() override { return *machine_; }

  Error linkLibraries() override {
    if (const SqrtChoice sqrt(module_, job_.options); !sqrt.requested && sqrt.stated.value_or(true))
      PASSMILL_TRY(llvm_options_.set(kReflectOption, "__CUDA_PREC_SQRT=1"));
    return tools_.linkLibdevice(module_, job_.options);
  }

  Error linkLibrariesInto(Module& other) override {
    return tools_.linkLibdevice(other, job_.options);
  }

  Error legalize() override {
    PASSMILL_TRY(dropAliases(module_));
    // Joining the parts' text merges these without their being visible.
    for (GlobalVariable& variable : module_.globals()) {
      if (variable.hasAttribute(kWasLocalAttribute))
        variable.setLinkage(GlobalValue::InternalLinkage);
    }
    for (GlobalValue& value : module_.global_values()) {
      const auto* function = dyn_cast<Function>(&value);
      const bool kernel = function != nullptr && target_.abi->isKernel(*function);
      // The back end mends local names itself.
      if ((value.hasLocalLinkage() && !kernel) || value.getName().starts_with("llvm.")) continue;
      const std::string symbol = target_.abi->symbolFor(value.getName());
      if (symbol == value.getName()) continue;
      if (!value.isDeclaration() && (kernel || function == nullptr)) {
        job_.diagnostics.report(v1::SEVERITY_WARNING, "PTX cannot spell " + quoted(value) +
                                                          "; look it up as '" + symbol + "'");
      }
      value.setName(symbol);
      if (value.getName() != symbol) {
        return compileError("two symbols of the module would be named '" + symbol + "' in PTX");
      }
    }
    return Error::success();
  }

  Expected<std::string> emitObject(StringRef unique_suffix) override {
    const bool joined_later = scope_ == Scope::kLinkedPart;
    if (joined_later) {
      renameCopies(module_, [&](StringRef name) {
        return target_.abi->symbolFor(name) + "$" + unique_suffix.str();
      });
    }
    auto ptx = runCodegen(module_, *machine_, CodeGenFileType::AssemblyFile, job_);
    if (!ptx) return ptx;
    // LLVM asks for a debug build whenever there are line tables, and ptxas then stops optimizing.
    const size_t target = ptx->find("\n.target ");
    const size_t end = ptx->find('\n', target + 1);
    constexpr StringLiteral kDebug = ", debug";
    if (StringRef(*ptx).slice(target, end).ends_with(kDebug)) {
      if (!hasFullDebugInfo(module_)) {
        ptx->erase(end - kDebug.size(), kDebug.size());
      } else if (job_.options.opt_level() > 0) {
        job_.diagnostics.report(
            v1::SEVERITY_WARNING,
            "ptxas does not optimize code with full debug information; line tables cost nothing");
      }
    }
    // Line directives can be joined, and the DWARF sections that come with line tables cannot.
    if (joined_later) dropDwarfSections(*ptx);
    return ptx;
  }

 private:
  Module& module_;
  Scope scope_;
  const Target& target_;
  CudaTools& tools_;
  const JobContext& job_;
  ScopedLlvmOptions llvm_options_;
  std::unique_ptr<TargetMachine> machine_;
};

}  // namespace

Expected<std::unique_ptr<CodeGenerator>> adoptModule(Module& module, Scope scope,
                                                     const Target& target, CudaTools& tools,
                                                     const JobContext& job) {
  for (Function& function : module) {
    if (!function.isDeclaration()) PASSMILL_TRY(checkFunction(function, target));
    // As a flag of the module, this reaches all of its parts.
    if (function.getFnAttribute("target-features").getValueAsString().contains("+ptx9")) {
      module.setModuleFlag(Module::Max, kNewestPtxFlag, 1U);
    }
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
  Expected<unsigned> version = choosePtxVersion(module, target, tools.ptxas(), job.options);
  if (!version) return version.takeError();
  return std::make_unique<Generator>(module, scope, target, tools, *version, job);
}

}  // namespace passmill::compiler::nvidia
