#include "compiler/targets/amd/mlir/target_attribute.h"

#include <llvm/IR/Module.h>
#include <llvm/TargetParser/TargetParser.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>

#include "compiler/mlir/lowering/target_attributes.h"

namespace passmill::compiler::portable {
namespace {

SmallVector<FunctionSetting> arithmeticOf(ROCDL::ROCDLTargetAttr attribute) {
  SmallVector<FunctionSetting> settings;
  const bool fast = attribute.hasFastMath();
  if (fast || attribute.hasDaz()) settings.push_back(flushedDenormals());
  if (fast || attribute.hasUnsafeMath()) settings.emplace_back("unsafe-fp-math", "true");
  if (fast || attribute.hasFiniteOnly()) {
    settings.emplace_back("no-nans-fp-math", "true");
    settings.emplace_back("no-infs-fp-math", "true");
  }
  if (!attribute.hasCorrectSqrt())
    settings.emplace_back("correctly-rounded-divide-sqrt-fp-math", "false");
  return settings;
}

// 0 if it asks for none that applies to this chip.
unsigned waveSizeOf(ROCDL::ROCDLTargetAttr attribute, StringRef chip) {
  const auto says = [&](StringRef flag, StringRef feature) {
    return attribute.hasFlag(flag) || llvm::is_contained(featuresOf(attribute), feature);
  };
  if (says("wave64", "+wavefrontsize64")) return 64;
  const bool applies = isForChip(attribute, chip) || llvm::AMDGPU::getIsaVersion(chip).Major >= 10;
  return applies && says("no_wave64", "+wavefrontsize32") ? 32 : 0;
}

LogicalResult agree(gpu::GPUModuleOp kernels, unsigned& setting, unsigned wish, StringRef what) {
  if (wish != 0 && setting != 0 && wish != setting) {
    return kernels.emitOpError("has the ") << what << " " << wish << " and another gpu.module has "
                                           << setting << ", but they become one binary";
  }
  setting = std::max(setting, wish);
  return success();
}

}  // namespace

std::optional<NamedTarget> namedAmdTarget(Attribute attribute) {
  const auto own = dyn_cast<ROCDL::ROCDLTargetAttr>(attribute);
  if (!own) return std::nullopt;
  NamedTarget target = {.name = own.getChip().str(), .links_files = own.getLink() != nullptr};
  for (const StringRef feature : featuresOf(own)) {
    if (feature.drop_front() == "sramecc" || feature.drop_front() == "xnack")
      target.name += (":" + feature.drop_front() + feature.take_front()).str();
  }
  return target;
}

LogicalResult readAmdSettings(gpu::GPUModuleOp kernels, StringRef chip, TargetSettings& settings) {
  const auto attribute = attributeFor<ROCDL::ROCDLTargetAttr>(kernels, chip);
  if (!attribute) return success();
  const llvm::Triple triple(attribute.getTriple());
  if (!triple.isAMDGCN() || triple.getOS() != llvm::Triple::AMDHSA)
    return refuseTriple(kernels, attribute.getTriple(), chip);
  unsigned version = 0;
  if (attribute.getAbi().getAsInteger(10, version) ||
      !llvm::is_contained({400U, 500U, 600U}, version)) {
    return kernels.emitOpError("has abi = \"")
           << attribute.getAbi() << "\"; LLVM writes code objects of versions 400, 500 and 600";
  }

  SmallVector<FunctionSetting> of_functions = arithmeticOf(attribute);
  SmallVector<StringRef> features = featuresOf(attribute);
  llvm::erase_if(features, [](StringRef feature) { return feature.contains("wavefrontsize"); });
  if (isForChip(attribute, chip) && !features.empty())
    of_functions.emplace_back("target-features", llvm::join(features, ","));
  addFunctionSettings(kernels, of_functions);

  // An attribute that leaves its abi out cannot be told from one that has the default.
  const bool usual =
      attribute.getAbi() == ROCDL::ROCDLTargetAttr::get(kernels.getContext()).getAbi();
  return success(
      succeeded(agree(kernels, settings.format_version, usual ? 0 : version, "abi")) &&
      succeeded(agree(kernels, settings.subgroup_size, waveSizeOf(attribute, chip), "wave size")));
}

void applyAmdSettings(const TargetSettings& settings, llvm::Module& module) {
  if (settings.format_version != 0)
    module.setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version",
                         settings.format_version);
  if (settings.subgroup_size == 0) return;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    const StringRef others = function.getFnAttribute("target-features").getValueAsString();
    function.addFnAttr("target-features", (others + (others.empty() ? "" : ",") + "+wavefrontsize" +
                                           Twine(settings.subgroup_size))
                                              .str());
  }
}

}  // namespace passmill::compiler::portable
