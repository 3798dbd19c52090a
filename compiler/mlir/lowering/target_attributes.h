// Target attributes, such as #nvvm.target in `gpu.module @kernels [#nvvm.target<chip = "sm_90">]`.
// Each vendor reads its own. The request chooses the chip and the optimization level.
#pragma once

#include <llvm/ADT/StringExtras.h>

#include "compiler/mlir/dialects.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {

// The target that the module names, or nothing.
std::string namedTargetOf(ModuleOp module);

// Fails if an attribute names files to link.
LogicalResult refuseLinkedFiles(ModuleOp module);

// Reads the attributes of the target's vendor. What they say of arithmetic and of features goes to
// the functions of their own gpu.module. Fails on what cannot be honoured.
LogicalResult readTargetSettings(ModuleOp module, const MlirTarget& target,
                                 TargetSettings& settings);

// The rest is for the vendors.

ArrayRef<Attribute> targetsOf(gpu::GPUModuleOp kernels);

SmallVector<StringRef> featuresOf(auto attribute) {
  SmallVector<StringRef> features;
  llvm::SplitString(attribute.getFeatures(), features, ", ");
  return features;
}

// The one for this chip, or else the vendor's first.
template <class TargetAttr>
TargetAttr attributeFor(gpu::GPUModuleOp kernels, StringRef chip) {
  TargetAttr chosen;
  for (const Attribute target : targetsOf(kernels)) {
    const auto own = dyn_cast<TargetAttr>(target);
    if (own && (!chosen || own.getChip() == chip)) chosen = own;
  }
  return chosen;
}

// Another chip's features say nothing of this one's.
template <class TargetAttr>
bool isForChip(TargetAttr attribute, StringRef chip) {
  return attribute.getChip() == chip ||
         attribute.getChip() == TargetAttr::get(attribute.getContext()).getChip();
}

LogicalResult refuseTriple(gpu::GPUModuleOp kernels, StringRef triple, StringRef chip);

// An attribute of a function in LLVM IR: its name and its value.
using FunctionSetting = std::pair<std::string, std::string>;
FunctionSetting flushedDenormals();

// Gives them to every function that the module defines.
void addFunctionSettings(gpu::GPUModuleOp kernels, ArrayRef<FunctionSetting> settings);

}  // namespace passmill::compiler::portable
