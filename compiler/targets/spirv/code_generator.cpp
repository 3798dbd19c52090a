#include "compiler/targets/spirv/code_generator.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/codegen.h"
#include "compiler/targets/spirv/binary.h"
#include "compiler/targets/spirv/integers.h"
#include "compiler/targets/spirv/opencl_builtins.h"
#include "compiler/targets/spirv/opencl_vectors.h"
#include "compiler/targets/spirv/preparation.h"
#include "compiler/targets/spirv/target.h"

namespace passmill::compiler::khronos {

using namespace llvm;

namespace {

class Generator : public CodeGenerator {
 public:
  Generator(Module& module, const Target& target, ScopedLlvmOptions options, const JobContext& job)
      : module_(module),
        environment_(environmentOf(target)),
        vulkan_(environment_.isVulkan()),
        job_(job),
        llvm_options_(std::move(options)),
        machine_(createMachine(target.triple, "", "", job.options)) {}

  TargetMachine& machine() override { return *machine_; }

  Error legalize() override {
    if (!vulkan_) PASSMILL_TRY(splitOddVectors(module_, *machine_, job_));
    job_.watch.start(Stage::kCodegen, "prepare-spirv");
    lowerMissingIntrinsics(module_);
    if (!vulkan_) lowerOpenClBuiltins(module_);
    PASSMILL_TRY(widenOddIntegers(module_));
    vulkan_ ? prepareForVulkan(module_) : prepareForOpenCl(module_);
    return Error::success();
  }

  Expected<std::string> emitObject(StringRef /*unique_suffix*/) override {
    auto binary = runCodegen(module_, *machine_, CodeGenFileType::ObjectFile, job_);
    if (!binary) return binary;
    if (!vulkan_) return finishForOpenCl(*binary);
    const std::string finished = finishForVulkan(*binary);
    return environment_.validation == SPV_ENV_VULKAN_1_1 ? asSpirv13(finished) : finished;
  }

 private:
  Module& module_;
  const Environment& environment_;
  bool vulkan_;
  const JobContext& job_;
  ScopedLlvmOptions llvm_options_;
  std::unique_ptr<TargetMachine> machine_;
};

}  // namespace

Expected<std::unique_ptr<CodeGenerator>> adoptModule(Module& module, const Target& target,
                                                     const JobContext& job) {
  if (!module.getModuleInlineAsm().empty()) {
    return compileError("SPIR-V has no assembly language for the module's \"module asm\"");
  }
  if (!environmentOf(target).isVulkan()) expandMissingAtomics(module);
  ScopedLlvmOptions options;
  if (any_of(module, isPrintf)) {
    std::string extensions = ("+" + kPrintfExtension).str();
    if (const auto asked = backendOption(job.options, kExtensionsOption))
      extensions += ("," + *asked).str();
    PASSMILL_TRY(options.set(kExtensionsOption, extensions));
  }
  // What a loop leaves in a 64-bit variable may take a wider integer to compute directly.
  PASSMILL_TRY(options.set("replexitval", "never"));
  return std::make_unique<Generator>(module, target, std::move(options), job);
}

}  // namespace passmill::compiler::khronos
