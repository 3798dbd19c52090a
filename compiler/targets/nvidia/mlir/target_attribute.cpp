#include "compiler/targets/nvidia/mlir/target_attribute.h"

#include <llvm/IR/Module.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include "compiler/mlir/lowering/target_attributes.h"
#include "compiler/targets/nvidia/ptx_version.h"

namespace passmill::compiler::portable {

std::optional<NamedTarget> namedNvidiaTarget(Attribute attribute) {
  const auto own = dyn_cast<NVVM::NVVMTargetAttr>(attribute);
  if (!own) return std::nullopt;
  return NamedTarget{.name = own.getChip().str(), .links_files = own.getLink() != nullptr};
}

LogicalResult readNvidiaSettings(gpu::GPUModuleOp kernels, StringRef chip,
                                 TargetSettings& settings) {
  const auto attribute = attributeFor<NVVM::NVVMTargetAttr>(kernels, chip);
  if (!attribute) return success();
  if (llvm::Triple(attribute.getTriple()).getArch() != llvm::Triple::nvptx64)
    return refuseTriple(kernels, attribute.getTriple(), chip);
  if (attribute.hasCmdOptions()) {
    return kernels.emitOpError(
        "has 'ptxas-cmd-options', which is not allowed; give them with --ptxas-option");
  }
  SmallVector<FunctionSetting> of_functions;
  if (attribute.hasFastMath() || attribute.hasFtz()) of_functions.push_back(flushedDenormals());
  if (attribute.hasFastMath()) of_functions.emplace_back("unsafe-fp-math", "true");
  addFunctionSettings(kernels, of_functions);
  for (StringRef feature : featuresOf(attribute)) {
    unsigned version = 0;
    if (isForChip(attribute, chip) && feature.consume_front("+ptx") &&
        !feature.getAsInteger(10, version)) {
      settings.format_version = std::max(settings.format_version, version);
    }
  }
  return success();
}

void applyNvidiaSettings(const TargetSettings& settings, llvm::Module& module) {
  if (settings.format_version != 0)
    module.setModuleFlag(llvm::Module::Max, nvidia::kPtxVersionFlag, settings.format_version);
}

}  // namespace passmill::compiler::portable
