#include "compiler/mlir/lowering/target_attributes.h"

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

SmallVector<NamedTarget> namedTargetsOf(gpu::GPUModuleOp kernels) {
  SmallVector<NamedTarget> targets;
  for (const Attribute attribute : targetsOf(kernels)) {
    for (const MlirVendor* vendor : mlirVendors()) {
      if (std::optional<NamedTarget> target = vendor->actions.named_target(attribute))
        targets.push_back(*std::move(target));
    }
  }
  return targets;
}

}  // namespace

std::string namedTargetOf(ModuleOp module) {
  std::string named;
  module.walk([&](gpu::GPUModuleOp kernels) {
    for (const NamedTarget& target : namedTargetsOf(kernels)) named = target.name;
    for (const MlirVendor* vendor : mlirVendors()) {
      if (named.empty()) named = vendor->actions.implied_target(kernels);
    }
  });
  return named;
}

LogicalResult refuseLinkedFiles(ModuleOp module) {
  const WalkResult walked = module.walk([](gpu::GPUModuleOp kernels) -> WalkResult {
    if (llvm::none_of(namedTargetsOf(kernels), std::mem_fn(&NamedTarget::links_files)))
      return WalkResult::advance();
    return kernels.emitError(
        "'link' in a target attribute is not allowed; send the library with --link");
  });
  return failure(walked.wasInterrupted());
}

LogicalResult readTargetSettings(ModuleOp module, const MlirTarget& target,
                                 TargetSettings& settings) {
  const WalkResult walked = module.walk([&](gpu::GPUModuleOp kernels) -> WalkResult {
    return target.vendor->actions.read_settings(kernels, target.chip, settings);
  });
  return failure(walked.wasInterrupted());
}

ArrayRef<Attribute> targetsOf(gpu::GPUModuleOp kernels) {
  return kernels.getTargetsAttr() ? kernels.getTargetsAttr().getValue() : ArrayRef<Attribute>();
}

LogicalResult refuseTriple(gpu::GPUModuleOp kernels, StringRef triple, StringRef chip) {
  return kernels.emitOpError("has the triple '") << triple << "', which is not that of " << chip;
}

FunctionSetting flushedDenormals() {
  return {"denormal-fp-math-f32", "preserve-sign,preserve-sign"};
}

// The conversion to LLVM keeps a function's "passthrough" attributes.
void addFunctionSettings(gpu::GPUModuleOp kernels, ArrayRef<FunctionSetting> settings) {
  if (settings.empty()) return;
  mlir::Builder builder(kernels.getContext());
  for (FunctionOpInterface function : kernels.getOps<FunctionOpInterface>()) {
    if (function.isExternal()) continue;
    SmallVector<Attribute> all;
    for (const auto& [name, value] : settings)
      all.push_back(builder.getStrArrayAttr({name, value}));
    if (const auto own = function->getAttrOfType<ArrayAttr>("passthrough"))
      llvm::append_range(all, own);
    function->setAttr("passthrough", builder.getArrayAttr(all));
  }
}

}  // namespace passmill::compiler::portable
