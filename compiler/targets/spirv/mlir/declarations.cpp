#include "compiler/targets/spirv/mlir/declarations.h"

#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

#include <set>

#include "compiler/targets/spirv/mlir/interface.h"

namespace passmill::compiler::portable {
namespace {

LogicalResult declare(spirv::ModuleOp module, spirv::Capability capability, spirv::Version version,
                      Operation* user, const Twine& use) {
  spirv::VerCapExtAttr needs = module.getVceTripleAttr();
  if (spirv::TargetEnv(
          spirv::TargetEnvAttr::get(needs, spirv::getDefaultResourceLimits(module.getContext())))
          .allows(capability))
    return success();
  if (!spirv::TargetEnv(spirv::lookupTargetEnv(module)).allows(capability))
    return user->emitError(use) << " needs " << stringifyCapability(capability)
                                << " in spirv.target_env";
  SmallVector<spirv::Capability> capabilities(needs.getCapabilities());
  capabilities.push_back(capability);
  module.setVceTripleAttr(
      spirv::VerCapExtAttr::get(std::max(needs.getVersion(), version), capabilities,
                                llvm::to_vector(needs.getExtensions()), module.getContext()));
  return success();
}

// spirv-update-vce looks neither at built-in variables nor at the width of an atomic operation.
LogicalResult declareFor(Operation* op, spirv::ModuleOp module) {
  if (isAtomicInstruction(op) && op->getResult(0).getType().isInteger(64)) {
    return declare(module, spirv::Capability::Int64Atomics, spirv::Version::V_1_0, op,
                   "an atomic operation on 64 bits");
  }
  const auto name =
      isa<spirv::GlobalVariableOp>(op) ? op->getAttrOfType<StringAttr>("built_in") : nullptr;
  if (!name || !name.getValue().contains("Subgroup")) return success();
  return declare(module, spirv::Capability::GroupNonUniform, spirv::Version::V_1_3, op,
                 "reading " + name.getValue());
}

// The module declares the oldest version that has all it uses, while its entry points were written
// for the environment's. Before 1.4 they list only their inputs and outputs.
void conformEntryPoints(spirv::ModuleOp module) {
  if (module.getVceTripleAttr().getVersion() >= spirv::Version::V_1_4) return;
  const SymbolTable symbols(module);
  for (spirv::EntryPointOp entry : module.getOps<spirv::EntryPointOp>()) {
    const SmallVector<Attribute> listed =
        llvm::filter_to_vector(entry.getInterface(), [&](Attribute name) {
          auto variable =
              symbols.lookup<spirv::GlobalVariableOp>(cast<FlatSymbolRefAttr>(name).getAttr());
          return llvm::is_contained({spirv::StorageClass::Input, spirv::StorageClass::Output},
                                    variable.storageClass());
        });
    entry.setInterfaceAttr(ArrayAttr::get(module.getContext(), listed));
  }
}

// The conversion adds these hints if the environment has them, but spirv-update-vce declares
// nothing for them.
void dropWrapDecorations(Operation* op) {
  op->removeAttr("no_signed_wrap");
  op->removeAttr("no_unsigned_wrap");
}

}  // namespace

// Without these modes, a driver may assume that there is no NaN, infinity or -0, and may convert
// toward zero. Some devices take a mode only for all widths alike.
void requestFloatModes(spirv::FuncOp entry, bool ordinary_numbers) {
  std::set<int32_t> widths;
  bool narrows = false;
  entry.walk([&](Operation* op) {
    for (const Type type : op->getResultTypes()) {
      if (auto real = dyn_cast<FloatType>(getElementTypeOrSelf(type)))
        widths.insert(static_cast<int32_t>(real.getWidth()));
    }
    const auto width = [](Value value) {
      return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
    };
    narrows |= isa<spirv::FConvertOp>(op) && width(op->getResult(0)) < width(op->getOperand(0));
  });
  const spirv::TargetEnv environment(spirv::lookupTargetEnvOrDefault(entry));
  Builder builder = Builder::atBlockEnd(entry.getLoc(), entry->getBlock());
  const auto request = [&](spirv::ExecutionMode mode, spirv::Capability capability) {
    if (!environment.allows(capability) ||
        !environment.allows(spirv::Extension::SPV_KHR_float_controls))
      return;
    for (const int32_t width : widths) spirv::ExecutionModeOp::create(builder, entry, mode, width);
  };
  if (!ordinary_numbers) {
    request(spirv::ExecutionMode::SignedZeroInfNanPreserve,
            spirv::Capability::SignedZeroInfNanPreserve);
  }
  if (narrows) request(spirv::ExecutionMode::RoundingModeRTE, spirv::Capability::RoundingModeRTE);
}

LogicalResult completeDeclarations(spirv::ModuleOp module) {
  if (module.walk([&](Operation* op) { return WalkResult(declareFor(op, module)); })
          .wasInterrupted())
    return failure();
  conformEntryPoints(module);
  module.walk(dropWrapDecorations);
  return success();
}

}  // namespace passmill::compiler::portable
