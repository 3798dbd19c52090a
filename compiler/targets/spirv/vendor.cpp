// SPIR-V for OpenCL and for Vulkan.
#include "compiler/targets/vendor.h"

#include <llvm/Support/TargetSelect.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/spirv/binary.h"
#include "compiler/targets/spirv/code_generator.h"
#include "compiler/targets/spirv/preparation.h"
#include "compiler/targets/spirv/target.h"

namespace passmill::compiler {
namespace khronos {
namespace {

using namespace llvm;

constexpr std::array kOptions = std::to_array<AllowedOption>({
    {"spirv-emit-op-names", AllowedOption::kFlag},
    {kExtensionsOption,
     "+SPV_EXT_shader_atomic_float16_add +SPV_EXT_shader_atomic_float_add "
     "+SPV_EXT_shader_atomic_float_min_max +SPV_INTEL_subgroups +SPV_KHR_bit_instructions "
     "+SPV_KHR_cooperative_matrix +SPV_KHR_expect_assume +SPV_KHR_float_controls "
     "+SPV_KHR_integer_dot_product +SPV_KHR_linkonce_odr +SPV_KHR_no_integer_wrap_decoration "
     "+SPV_KHR_shader_clock +SPV_KHR_subgroup_rotate +SPV_KHR_uniform_group_instructions",
     true},
});

class SpirvBackend : public Backend {
 public:
  void describe(v1::DescribeResponse& description) override {
    v1::Component& tools = *description.add_components();
    tools.set_name("SPIRV-Tools");
    tools.set_found(true);
    tools.set_detail(spvSoftwareVersionString());
    for (const Environment& environment : kEnvironments) {
      v1::Target& target = *description.add_targets();
      target.set_name(environment.name.str());
      if (!environment.alias.empty()) target.add_aliases(environment.alias.str());
    }
  }

  Expected<std::unique_ptr<CodeGenerator>> adopt(Module& module, Scope /*scope*/,
                                                 const Target& target,
                                                 const JobContext& job) override {
    return adoptModule(module, target, job);
  }

  // SPIR-V modules are never split, so there is one object, which only needs validating.
  Expected<Binary> link(ArrayRef<StringRef> objects, const Target& target,
                        const JobContext& job) override {
    job.watch.start(Stage::kValidate, "spirv-val");
    const Environment& environment = environmentOf(target);
    const bool vulkan = environment.isVulkan();
    const StringRef module = objects.front();
    const bool beyond_core = !vulkan && hasWideAtomics(module);
    auto kernels =
        validateSpirv(vulkan || beyond_core ? module.str() : withoutHalfArithmetic(module),
                      beyond_core ? SPV_ENV_UNIVERSAL_1_2 : environment.validation);
    if (!kernels) return kernels.takeError();
    Binary binary{.bytes = module.str(), .kernels = std::move(*kernels)};
    *binary.details.mutable_requirements() = requirementsOfSpirv(module, vulkan);
    if (job.options.emit() == v1::EMIT_ASM) {
      job.watch.start(Stage::kAssemble, "spirv-dis");
      PASSMILL_TRY(disassembleSpirv(module, environment.validation).moveInto(binary.bytes));
    }
    return binary;
  }
};

std::unique_ptr<Backend> load(ToolFiles& /*files*/) {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
  return std::make_unique<SpirvBackend>();
}

}  // namespace
}  // namespace khronos

extern const Vendor kSpirvVendor = {
    .name = "SPIR-V",
    .options = khronos::kOptions,
    .findTarget = khronos::findTarget,
    .targetNamedBy = khronos::targetNamedBy,
    .load = khronos::load,
    .portable_target = "vulkan",
};

}  // namespace passmill::compiler
