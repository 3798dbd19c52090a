// SPIR-V for OpenCL and for Vulkan, from LLVM's SPIR-V back end.
#include <llvm/IR/Module.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <array>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/codegen.h"
#include "compiler/targets/backend.h"
#include "compiler/targets/spirv/binary.h"
#include "compiler/targets/spirv/integers.h"
#include "compiler/targets/spirv/mlir/vendor.h"
#include "compiler/targets/spirv/opencl_builtins.h"
#include "compiler/targets/spirv/opencl_vectors.h"
#include "compiler/targets/spirv/preparation.h"
#include "compiler/targets/spirv/spirv_state.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

struct Environment {
  StringRef name;
  StringRef alias;
  StringRef triple;
  spv_target_env validation;
};

constexpr std::array kEnvironments = std::to_array<Environment>({
    {"opencl", "opencl2.2", "spirv64v1.2-unknown-unknown", SPV_ENV_OPENCL_2_2},
    {"vulkan", "vulkan1.3", "spirv1.6-unknown-vulkan1.3-compute", SPV_ENV_VULKAN_1_3},
    // LLVM writes nothing older for Vulkan; emitObject takes it from there.
    {"vulkan1.1", "", "spirv1.5-unknown-vulkan1.2-compute", SPV_ENV_VULKAN_1_1},
    {"vulkan1.2", "", "spirv1.5-unknown-vulkan1.2-compute", SPV_ENV_VULKAN_1_2},
});

bool isOpenClTriple(const Triple& triple) {
  return (triple.getArch() == Triple::spirv64 || triple.getArch() == Triple::spir64) &&
         triple.getVendor() != Triple::AMD && !triple.isVulkanOS();
}

class SpirvBackend : public Backend {
 public:
  SpirvBackend(const JobContext& job, const Environment& environment)
      : Backend(job), environment_(environment), vulkan_(environment.name != "opencl") {}

  [[nodiscard]] Triple triple() const override { return Triple(environment_.triple); }

  [[nodiscard]] bool acceptsTriple(const Triple& triple) const override {
    if (!vulkan_) return isOpenClTriple(triple);
    return triple.isSPIRVLogical() &&
           is_contained({Triple::Compute, Triple::Library, Triple::UnknownEnvironment},
                        triple.getEnvironment());
  }

  [[nodiscard]] bool ownsIntrinsic(StringRef name) const override {
    return name.starts_with("llvm.spv.");
  }

  [[nodiscard]] bool isLegalCast(unsigned from, unsigned to) const override {
    // HLSL's front end casts freely, and the back end follows the casts back to their source.
    if (vulkan_) return true;
    constexpr unsigned kConstant = 2;
    constexpr unsigned kGeneric = 4;
    return (from == kGeneric || to == kGeneric) && from != kConstant && to != kConstant;
  }

  // A Vulkan shader states its own.
  [[nodiscard]] bool requireBlock(Function& kernel, ArrayRef<unsigned> block) const override {
    return !kernel.hasFnAttribute("hlsl.shader") && Backend::requireBlock(kernel, block);
  }

  [[nodiscard]] bool isKernel(const Function& function) const override {
    return vulkan_ ? function.hasFnAttribute("hlsl.shader")
                   : function.getCallingConv() == CallingConv::SPIR_KERNEL;
  }

  [[nodiscard]] std::optional<Align> argumentAlignment(const Argument& /*argument*/,
                                                       Type& /*type*/) const override {
    return std::nullopt;
  }

  // Only the back end knows its built-in functions. What it leaves undefined shows in the output.
  [[nodiscard]] bool isProvided(const GlobalValue& declaration) const override {
    constexpr unsigned kInput = 7;
    return isa<Function>(declaration) || declaration.getName().starts_with("__spirv_") ||
           (vulkan_ && declaration.getAddressSpace() >= kInput);
  }

  [[nodiscard]] std::optional<SplitRules> splitRules(const Module& /*module*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] std::optional<MlirTarget> mlirTarget() const override {
    if (!vulkan_) return std::nullopt;
    return MlirTarget{.vendor = &kSpirvMlir};
  }

  // Vulkan has no pointers to resources, so the objects that hold them must dissolve.
  [[nodiscard]] StringRef requiredPasses() const override {
    if (!vulkan_) return Backend::requiredPasses();
    return "always-inline,function(sroa,early-cse<memssa>),globalopt,"
           "function(sroa,gvn,instcombine<no-verify-fixpoint>,simplifycfg),globalopt,globaldce";
  }

  Error adopt(Module& module) override {
    if (!module.getModuleInlineAsm().empty()) {
      return compileError("SPIR-V has no assembly language for the module's \"module asm\"");
    }
    if (!vulkan_) expandMissingAtomics(module);
    if (any_of(module, isPrintf)) {
      std::string extensions = ("+" + kPrintfExtension).str();
      for (StringRef option : job().options.backend_options()) {
        if (option.consume_front("spirv-ext=")) extensions += ("," + option).str();
      }
      PASSMILL_TRY(llvmOptions().set("spirv-ext", extensions));
    }
    // What a loop leaves in a 64-bit variable may take a wider integer to compute directly.
    return llvmOptions().set("replexitval", "never");
  }

  Error prepareCodegen(Module& module) override {
    if (!vulkan_) PASSMILL_TRY(splitOddVectors(module, machine(), job()));
    job().watch.start(Stage::kCodegen, "prepare-spirv");
    lowerMissingIntrinsics(module);
    if (!vulkan_) lowerOpenClBuiltins(module);
    PASSMILL_TRY(widenOddIntegers(module));
    vulkan_ ? prepareForVulkan(module) : prepareForOpenCl(module);
    return Error::success();
  }

  TargetMachine& machine() override {
    if (machine_ == nullptr) machine_ = createMachine(triple(), "", "");
    return *machine_;
  }

  Expected<std::string> emitObject(Module& module) override {
    resetSpirvBackend();
    auto binary = runCodegen(module, machine(), CodeGenFileType::ObjectFile, job());
    if (!binary) return binary;
    if (!vulkan_) return finishForOpenCl(*binary);
    const std::string finished = finishForVulkan(*binary);
    return environment_.validation == SPV_ENV_VULKAN_1_1 ? asSpirv13(finished) : finished;
  }

  Expected<std::string> link(ArrayRef<StringRef> objects) override {
    job().watch.start(Stage::kValidate, "spirv-val");
    const bool beyond_core = !vulkan_ && hasWideAtomics(objects.front());
    auto facts = validateSpirv(
        vulkan_ || beyond_core ? objects.front().str() : withoutHalfArithmetic(objects.front()),
        beyond_core ? SPV_ENV_UNIVERSAL_1_2 : environment_.validation);
    if (!facts) return facts.takeError();
    PASSMILL_TRY(completeKernels(*facts, job().result));
    *job().result.mutable_requirements() = requirementsOfSpirv(objects.front(), vulkan_);
    return objects.front().str();
  }

  Expected<std::string> emitAssembly(Module& module) override {
    auto binary = emitObject(module);
    if (!binary) return binary;
    PASSMILL_TRY(link({*binary}).takeError());
    return disassemble(*binary);
  }

  Expected<std::string> disassemble(StringRef binary) override {
    job().watch.start(Stage::kAssemble, "spirv-dis");
    return disassembleSpirv(binary, environment_.validation);
  }

 private:
  const Environment& environment_;
  bool vulkan_;
  std::unique_ptr<TargetMachine> machine_;
};

void initialize() {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
}

void describe(const Toolchain& /*toolchain*/, v1::DescribeResponse& description) {
  v1::Component& tools = *description.add_components();
  tools.set_name("SPIRV-Tools");
  tools.set_found(true);
  tools.set_detail(spvSoftwareVersionString());
  for (const Environment& environment : kEnvironments) {
    v1::Target& target = *description.add_targets();
    target.set_name(environment.name.str());
    target.set_vendor(v1::VENDOR_SPIRV);
    if (!environment.alias.empty()) target.add_aliases(environment.alias.str());
  }
}

std::unique_ptr<Backend> create(const JobContext& job) {
  for (const Environment& environment : kEnvironments) {
    if (environment.name == job.target) return std::make_unique<SpirvBackend>(job, environment);
  }
  return nullptr;
}

std::string targetNamedBy(const Module& module) {
  const Triple& triple = module.getTargetTriple();
  if (isOpenClTriple(triple)) return "opencl";
  if (!triple.isSPIRVLogical()) return "";
  const StringRef os = triple.getOSName();
  return os == "vulkan1.1" || os == "vulkan1.2" ? os.str() : "vulkan";
}

}  // namespace

const Vendor kSpirv = {initialize, describe, create, targetNamedBy};

}  // namespace passmill::compiler
