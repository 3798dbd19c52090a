#include "compiler/mlir/subgroup_capability.h"

#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

namespace passmill::compiler::portable {

LogicalResult declareSubgroupVariables(spirv::ModuleOp module) {
  constexpr auto kCapability = spirv::Capability::GroupNonUniform;
  spirv::VerCapExtAttr needs = module.getVceTripleAttr();
  const spirv::TargetEnvAttr environment = spirv::lookupTargetEnv(module);
  if (!needs || !environment) return success();
  // Each of the other subgroup capabilities implies it.
  if (llvm::any_of(needs.getCapabilities(), [](spirv::Capability declared) {
        return stringifyCapability(declared).starts_with("GroupNonUniform");
      })) {
    return success();
  }
  for (spirv::GlobalVariableOp variable : module.getOps<spirv::GlobalVariableOp>()) {
    const auto name = dyn_cast_or_null<StringAttr>(variable->getAttr("built_in"));
    if (!name || !name.getValue().contains("Subgroup")) continue;
    if (!spirv::TargetEnv(environment).allows(kCapability)) {
      return variable.emitError("reading ")
             << name.getValue() << " needs GroupNonUniform in spirv.target_env";
    }
    SmallVector<spirv::Capability> capabilities(needs.getCapabilities());
    capabilities.push_back(kCapability);
    module.setVceTripleAttr(
        spirv::VerCapExtAttr::get(std::max(needs.getVersion(), spirv::Version::V_1_3), capabilities,
                                  llvm::to_vector(needs.getExtensions()), module.getContext()));
    break;
  }
  return success();
}

}  // namespace passmill::compiler::portable
