#include "compiler/mlir/target_attributes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/TargetParser.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>
#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

#include "compiler/targets/nvidia/ptx_version.h"

namespace passmill::compiler::portable {
namespace {

ArrayRef<Attribute> targetsOf(gpu::GPUModuleOp kernels) {
  return kernels.getTargetsAttr() ? kernels.getTargetsAttr().getValue() : ArrayRef<Attribute>();
}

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

// Reads one gpu.module's attribute.
class Reader {
 public:
  Reader(gpu::GPUModuleOp kernels, const MlirTarget& target, TargetSettings& settings)
      : kernels_(kernels), chip_(target.chip), settings_(settings) {}

  LogicalResult read(ROCDL::ROCDLTargetAttr attribute) {
    const llvm::Triple triple(attribute.getTriple());
    if (!triple.isAMDGCN() || triple.getOS() != llvm::Triple::AMDHSA) return refuse(triple);
    unsigned version = 0;
    if (attribute.getAbi().getAsInteger(10, version) ||
        !llvm::is_contained({400U, 500U, 600U}, version)) {
      return kernels_.emitOpError("has abi = \"")
             << attribute.getAbi() << "\"; LLVM writes code objects of versions 400, 500 and 600";
    }
    const bool fast = attribute.hasFastMath();
    if (fast || attribute.hasDaz()) flushDenormals();
    if (fast || attribute.hasUnsafeMath()) add("unsafe-fp-math", "true");
    if (fast || attribute.hasFiniteOnly()) {
      add("no-nans-fp-math", "true");
      add("no-infs-fp-math", "true");
    }
    if (!attribute.hasCorrectSqrt()) add("correctly-rounded-divide-sqrt-fp-math", "false");

    SmallVector<StringRef> features = featuresOf(attribute);
    const auto says = [&](StringRef flag, StringRef feature) {
      return attribute.hasFlag(flag) || llvm::is_contained(features, feature);
    };
    unsigned lanes = says("no_wave64", "+wavefrontsize32") ? 32 : 0;
    if (says("wave64", "+wavefrontsize64")) lanes = 64;
    llvm::erase_if(features, [](StringRef feature) { return feature.contains("wavefrontsize"); });
    if (isForThisChip(attribute)) {
      if (!features.empty()) add("target-features", llvm::join(features, ","));
    } else if (lanes == 32 && llvm::AMDGPU::getIsaVersion(chip_).Major < 10) {
      lanes = 0;
    }
    // An attribute that leaves its abi out cannot be told from one that has the default.
    const bool usual = attribute.getAbi() == decltype(attribute)::get(context()).getAbi();
    return success(succeeded(agree(settings_.code_object_version, usual ? 0 : version, "abi")) &&
                   succeeded(agree(settings_.wave_size, lanes, "wave size")));
  }

  LogicalResult read(NVVM::NVVMTargetAttr attribute) {
    const llvm::Triple triple(attribute.getTriple());
    if (triple.getArch() != llvm::Triple::nvptx64) return refuse(triple);
    if (attribute.hasCmdOptions()) {
      return kernels_.emitOpError(
          "has 'ptxas-cmd-options', which is not allowed; give them with --ptxas-option");
    }
    if (attribute.hasFastMath() || attribute.hasFtz()) flushDenormals();
    if (attribute.hasFastMath()) add("unsafe-fp-math", "true");
    for (StringRef feature : featuresOf(attribute)) {
      unsigned version = 0;
      if (isForThisChip(attribute) && feature.consume_front("+ptx") &&
          !feature.getAsInteger(10, version)) {
        settings_.ptx_version = std::max(settings_.ptx_version, version);
      }
    }
    return success();
  }

  // The conversion to LLVM keeps a function's "passthrough" attributes.
  void markFunctions() {
    if (attributes_.empty()) return;
    for (FunctionOpInterface function : kernels_.getOps<FunctionOpInterface>()) {
      if (function.isExternal()) continue;
      SmallVector<Attribute> all = attributes_;
      if (const auto own = function->getAttrOfType<ArrayAttr>("passthrough"))
        llvm::append_range(all, own);
      function->setAttr("passthrough", ArrayAttr::get(context(), all));
    }
  }

 private:
  MLIRContext* context() { return kernels_.getContext(); }

  // Another chip's features say nothing of this one's.
  template <class TargetAttr>
  bool isForThisChip(TargetAttr attribute) {
    return attribute.getChip() == chip_ ||
           attribute.getChip() == TargetAttr::get(context()).getChip();
  }

  void add(StringRef name, StringRef value) {
    attributes_.push_back(mlir::Builder(context()).getStrArrayAttr({name, value}));
  }

  void flushDenormals() { add("denormal-fp-math-f32", "preserve-sign,preserve-sign"); }

  LogicalResult refuse(const llvm::Triple& triple) {
    return kernels_.emitOpError("has the triple '")
           << triple.str() << "', which is not that of " << chip_;
  }

  LogicalResult agree(unsigned& setting, unsigned wish, StringRef what) {
    if (wish != 0 && setting != 0 && wish != setting) {
      return kernels_.emitOpError("has the ")
             << what << " " << wish << " and another gpu.module has " << setting
             << ", but they become one binary";
    }
    setting = std::max(setting, wish);
    return success();
  }

  gpu::GPUModuleOp kernels_;
  StringRef chip_;
  TargetSettings& settings_;
  SmallVector<Attribute> attributes_;
};

}  // namespace

std::string targetNamedBy(ModuleOp module) {
  std::string named;
  module.walk([&](gpu::GPUModuleOp kernels) {
    for (const Attribute target : targetsOf(kernels)) {
      if (const auto nvidia = dyn_cast<NVVM::NVVMTargetAttr>(target)) named = nvidia.getChip();
      const auto amd = dyn_cast<ROCDL::ROCDLTargetAttr>(target);
      if (!amd) continue;
      named = amd.getChip();
      for (const StringRef feature : featuresOf(amd)) {
        if (feature.drop_front() == "sramecc" || feature.drop_front() == "xnack")
          named += (":" + feature.drop_front() + feature.take_front()).str();
      }
    }
    if (named.empty() && spirv::lookupTargetEnv(kernels)) named = "vulkan";
  });
  return named;
}

LogicalResult refuseLinkedFiles(ModuleOp module) {
  const WalkResult walked = module.walk([](gpu::GPUModuleOp kernels) -> WalkResult {
    for (const Attribute target : targetsOf(kernels)) {
      const auto amd = dyn_cast<ROCDL::ROCDLTargetAttr>(target);
      const auto nvidia = dyn_cast<NVVM::NVVMTargetAttr>(target);
      if ((amd && amd.getLink()) || (nvidia && nvidia.getLink())) {
        return kernels.emitError(
            "'link' in a target attribute is not allowed; send the library with --link");
      }
    }
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

FailureOr<TargetSettings> TargetSettings::read(ModuleOp module, const MlirTarget& target) {
  TargetSettings settings;
  const WalkResult walked = module.walk([&](gpu::GPUModuleOp kernels) -> WalkResult {
    Reader reader(kernels, target, settings);
    const auto read = [&](auto attribute) {
      return attribute ? reader.read(attribute) : success();
    };
    if ((target.dialect == MlirTarget::Dialect::kRocdl &&
         failed(read(attributeFor<ROCDL::ROCDLTargetAttr>(kernels, target.chip)))) ||
        (target.dialect == MlirTarget::Dialect::kNvvm &&
         failed(read(attributeFor<NVVM::NVVMTargetAttr>(kernels, target.chip))))) {
      return WalkResult::interrupt();
    }
    reader.markFunctions();
    return WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();
  return settings;
}

void TargetSettings::applyTo(llvm::Module& module) const {
  if (code_object_version != 0)
    module.setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", code_object_version);
  if (ptx_version != 0) module.setModuleFlag(llvm::Module::Max, kPtxVersionFlag, ptx_version);
  for (llvm::Function& function : module) {
    if (wave_size == 0 || function.isDeclaration()) continue;
    const StringRef others = function.getFnAttribute("target-features").getValueAsString();
    function.addFnAttr(
        "target-features",
        (others + (others.empty() ? "" : ",") + "+wavefrontsize" + Twine(wave_size)).str());
  }
}

}  // namespace passmill::compiler::portable
