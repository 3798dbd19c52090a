// NVIDIA GPUs: PTX from LLVM, with libdevice, and cubins from ptxas.
#include "compiler/targets/vendor.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/TargetSelect.h>

#include "compiler/targets/nvidia/bundle.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/code_generator.h"
#include "compiler/targets/nvidia/link.h"
#include "compiler/targets/nvidia/nvvm_reflect.h"
#include "compiler/targets/nvidia/ptx_input.h"
#include "compiler/targets/nvidia/target.h"

namespace passmill::compiler {
namespace nvidia {
namespace {

using namespace llvm;

constexpr std::array kOptions = std::to_array<AllowedOption>({
    {"nvptx-approx-log2f32", AllowedOption::kFlag},
    {"nvptx-fma-level", "0 1 2"},
    {"nvptx-mad-wide-opt", AllowedOption::kFlag},
    {"nvptx-no-f16-math", AllowedOption::kFlag},
    {"nvptx-no-f32x2", AllowedOption::kFlag},
    {"nvptx-prec-divf32", "0 1 2 3"},
    {"nvptx-prec-sqrtf32", AllowedOption::kFlag},
    {"nvptx-rsqrt-approx-opt", AllowedOption::kFlag},
    {"nvptx-sched4reg", AllowedOption::kFlag},
    {kShortPointersOption, AllowedOption::kFlag},
    {kReflectOption, "__CUDA_PREC_SQRT=0 __CUDA_PREC_SQRT=1"},
});

constexpr std::array kPasses = std::to_array<AllowedPass>({
    {"nvvm-intr-range", "NVIDIA: bounds thread and block indices"},
    {"nvvm-reflect", "NVIDIA: resolves libdevice's queries"},
});

class NvidiaBackend : public Backend {
 public:
  explicit NvidiaBackend(ToolFiles& files) : tools_(files) {}

  [[nodiscard]] std::vector<std::string> programs() const override {
    if (tools_.ptxasPath().empty()) return {};
    return {tools_.ptxasPath()};
  }

  void rest() override { tools_.rest(); }

  void describe(v1::DescribeResponse& description) override {
    const Ptxas& ptxas = tools_.ptxas();
    v1::Component& assembler = *description.add_components();
    assembler.set_name("ptxas");
    assembler.set_found(ptxas.usable());
    if (ptxas.usable()) assembler.set_version(ptxas.status());
    assembler.set_detail(ptxas.usable() ? "CUDA " + ptxas.status() + ", " + tools_.ptxasPath()
                                        : (ptxas.status() + ": " + kInstallAdvice).str());
    v1::Component& library = *description.add_components();
    library.set_name("libdevice");
    library.set_found(tools_.hasLibdevice());
    library.set_detail(library.found() ? tools_.libdevicePath() : kInstallAdvice.str());

    const std::unique_ptr<MCSubtargetInfo> subtarget = subtargetInfo();
    SmallVector<StringRef> chips;
    for (const SubtargetSubTypeKV& chip : subtarget->getAllProcessorDescriptions()) {
      if (Chip(chip.Key).number >= 50) chips.push_back(chip.Key);
    }
    sort(chips, [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
    for (const StringRef chip : chips) {
      v1::Target& target = *description.add_targets();
      target.set_name(chip.str());
      if (!ptxas.supports(chip)) target.set_caveat("PTX only");
    }
  }

  Expected<std::unique_ptr<CodeGenerator>> adopt(Module& module, Scope scope, const Target& target,
                                                 const JobContext& job) override {
    return adoptModule(module, scope, target, tools_, job);
  }

  Expected<Binary> link(ArrayRef<StringRef> objects, const Target& target,
                        const JobContext& job) override {
    return linkPtx(objects, target, tools_.ptxas(), job);
  }

  Expected<Assembly> readAssembly(StringRef input, const Target& /*target*/) override {
    return readPtxInput(input);
  }

  Expected<Binary> assemble(StringRef text, const Target& target, const JobContext& job) override {
    return assemblePtxInput(text, target, tools_.ptxas(), job);
  }

  Expected<Binary> finish(const worker::Unfinished& before, const v1::ToolOutput& written,
                          const Target& target, const JobContext& job) override {
    return finishPtxasCall(before, written, target, job);
  }

 private:
  CudaTools tools_;
};

std::unique_ptr<Backend> load(ToolFiles& files) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  return std::make_unique<NvidiaBackend>(files);
}

}  // namespace
}  // namespace nvidia

extern const Vendor kNvidiaVendor = {
    .name = "NVIDIA",
    .options = nvidia::kOptions,
    .passes = nvidia::kPasses,
    .findTarget = nvidia::findTarget,
    .targetNamedBy = nvidia::targetNamedBy,
    .load = nvidia::load,
    .writeBundle = nvidia::writeFatbin,
    .prepareLibrary = nvidia::settleReflection,
    .targetNamedByAssembly =
        [](llvm::StringRef input) { return nvidia::outlinePtx(nvidia::tidyPtx(input)).chip; },
};

}  // namespace passmill::compiler
