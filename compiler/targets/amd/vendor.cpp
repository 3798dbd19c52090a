// AMD GPUs: code objects for the HSA runtime, with the ROCm device libraries.
#include "compiler/targets/vendor.h"

#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/TargetParser.h>

#include "compiler/targets/amd/bundle.h"
#include "compiler/targets/amd/code_generator.h"
#include "compiler/targets/amd/code_object.h"
#include "compiler/targets/amd/code_object_version.h"
#include "compiler/targets/amd/isa_text.h"
#include "compiler/targets/amd/target.h"

namespace passmill::compiler {
namespace amd {
namespace {

using namespace llvm;

constexpr std::array kOptions = std::to_array<AllowedOption>({
    {"amdgpu-atomic-optimizer-strategy", "DPP Iterative None"},
    {"amdgpu-disable-clustered-low-occupancy-reschedule", AllowedOption::kFlag},
    {"amdgpu-disable-loop-alignment", AllowedOption::kFlag},
    {"amdgpu-disable-unclustered-high-rp-reschedule", AllowedOption::kFlag},
    {"amdgpu-dpp-combine", AllowedOption::kFlag},
    {"amdgpu-early-ifcvt", AllowedOption::kFlag},
    {"amdgpu-early-inline-all", AllowedOption::kFlag},
    {"amdgpu-enable-vopd", AllowedOption::kFlag},
    {"amdgpu-function-calls", AllowedOption::kFlag},
    {"amdgpu-inline-max-bb", AllowedOption::kNumber},
    // LLVM would drop a variable from the part that defines it, because its uses are in other
    // parts.
    {.name = kInternalizeOption, .values = AllowedOption::kFlag, .for_llvm = false},
    {"amdgpu-kernarg-preload-count", AllowedOption::kNumber},
    {"amdgpu-load-store-vectorizer", AllowedOption::kFlag},
    {"amdgpu-max-memory-clause", AllowedOption::kNumber},
    {"amdgpu-mfma-vgpr-form", AllowedOption::kFlag},
    {"amdgpu-promote-alloca-to-vector-limit", AllowedOption::kNumber},
    {"amdgpu-scalarize-global-loads", AllowedOption::kFlag},
    {"amdgpu-sched-strategy",
     "max-ilp max-memory-clause iterative-ilp iterative-minreg iterative-maxocc"},
    {"amdgpu-schedule-metric-bias", AllowedOption::kNumber},
    {"amdgpu-schedule-relaxed-occupancy", AllowedOption::kFlag},
    {"amdgpu-sdwa-peephole", AllowedOption::kFlag},
    {"amdgpu-set-wave-priority", AllowedOption::kFlag},
    {"amdgpu-unroll-threshold-local", AllowedOption::kNumber},
    {"amdgpu-unroll-threshold-private", AllowedOption::kNumber},
    {"amdgpu-use-amdgpu-trackers", AllowedOption::kFlag},
});

constexpr std::array kPasses = std::to_array<AllowedPass>({
    {"amdgpu-always-inline", "AMD: marks the functions that must be inlined"},
    {"amdgpu-attributor", "AMD: infers which implicit inputs a kernel needs"},
    {"amdgpu-lower-kernel-attributes", "AMD: folds known workgroup sizes"},
    {"amdgpu-promote-alloca", "AMD: moves stack arrays to registers or workgroup memory"},
    {"amdgpu-promote-alloca-to-vector", "AMD: moves stack arrays to registers"},
    {"amdgpu-promote-kernel-arguments", "AMD: treats pointer arguments as global"},
    {"amdgpu-simplifylib", "AMD: simplifies calls of OpenCL library functions"},
});

class AmdBackend : public Backend {
 public:
  explicit AmdBackend(ToolFiles& files) : libraries_(files) {}

  void describe(v1::DescribeResponse& description) override {
    const bool found = libraries_.found();
    v1::Component& libraries = *description.add_components();
    libraries.set_name("ROCm device libraries");
    libraries.set_found(found);
    libraries.set_detail(found ? libraries_.folder() : kInstallAdvice.str());

    SmallVector<StringRef> chips;
    AMDGPU::fillValidArchListAMDGCN(chips);
    for (const StringRef chip : chips) {
      // The others are old marketing names, and chips without the HSA runtime.
      if (!chip.starts_with("gfx") || AMDGPU::getIsaVersion(chip).Major < 7) continue;
      v1::Target& target = *description.add_targets();
      target.set_name(chip.str());
      const unsigned attributes = AMDGPU::getArchAttrAMDGCN(AMDGPU::parseArchAMDGCN(chip));
      if ((attributes & AMDGPU::FEATURE_SRAMECC) != 0) target.add_features("sramecc");
      if ((attributes & AMDGPU::FEATURE_XNACK) != 0) target.add_features("xnack");
      if (!libraries_.supports(chip)) target.set_caveat("no device libraries");
    }
  }

  Expected<std::unique_ptr<CodeGenerator>> adopt(Module& module, Scope scope, const Target& target,
                                                 const JobContext& job) override {
    return adoptModule(module, scope, target, libraries_, job);
  }

  Expected<Binary> link(ArrayRef<StringRef> objects, const Target& target,
                        const JobContext& job) override {
    const bool text = job.options.emit() == v1::EMIT_ASM;
    job.watch.start(Stage::kLink, text ? "join-isa" : "lld");
    auto output = text ? joinIsa(objects) : linkCodeObject(objects);
    if (!output) return output.takeError();
    job.watch.start(Stage::kValidate, "read-kernels");
    auto kernels = text ? readIsaText(*output) : readCodeObject(*output);
    if (!kernels) return kernels.takeError();
    Binary binary{.bytes = std::move(*output), .kernels = std::move(*kernels)};
    *binary.details.mutable_requirements() = rocmRequirements(binary.bytes, target.chip);
    return binary;
  }

 private:
  RocmLibraries libraries_;
};

std::unique_ptr<Backend> load(ToolFiles& files) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  return std::make_unique<AmdBackend>(files);
}

}  // namespace
}  // namespace amd

extern const Vendor kAmdVendor = {
    .name = "AMD",
    .options = amd::kOptions,
    .passes = amd::kPasses,
    .findTarget = amd::findTarget,
    .targetNamedBy = amd::targetNamedBy,
    .load = amd::load,
    .writeBundle = amd::writeOffloadBundle,
};

}  // namespace passmill::compiler
