#include "compiler/targets/backend.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include <array>

#include "compiler/targets/amd/mlir/vendor.h"
#include "compiler/targets/nvidia/mlir/vendor.h"
#include "compiler/targets/spirv/mlir/vendor.h"

namespace passmill::compiler {

using namespace llvm;

ArrayRef<const Vendor*> vendors() {
  static const std::array all = {&kAmdgpu, &kNvptx, &kSpirv};
  return all;
}

ArrayRef<const MlirVendor*> mlirVendors() {
  static constexpr std::array kAll = {&kAmdMlir, &kNvidiaMlir, &kSpirvMlir};
  return kAll;
}

StringRef namedCpu(const Module& module) {
  StringRef named;
  for (const Function& function : module) {
    const StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
    if (cpu.empty() || cpu == "generic") continue;
    if (function.hasKernelCallingConv()) return cpu;
    if (named.empty()) named = cpu;
  }
  return named;
}

Backend::~Backend() = default;

SmallVector<unsigned, 3> Backend::requiredBlock(const Function& kernel) const {
  SmallVector<unsigned, 3> block;
  if (const MDNode* sizes = kernel.getMetadata("reqd_work_group_size")) {
    for (const MDOperand& size : sizes->operands()) {
      if (const auto* constant = mdconst::dyn_extract_or_null<ConstantInt>(size)) {
        block.push_back(constant->getLimitedValue(UINT_MAX));
      }
    }
  }
  return block;
}

bool Backend::requireBlock(Function& kernel, ArrayRef<unsigned> block) const {
  SmallVector<Metadata*, 3> sizes;
  for (const unsigned size : block) {
    sizes.push_back(
        ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(kernel.getContext()), size)));
  }
  kernel.setMetadata("reqd_work_group_size", MDNode::get(kernel.getContext(), sizes));
  return true;
}

std::string Backend::explainUndefined(StringRef /*name*/) const {
  return "neither the module nor a device library defines it; --link adds a library of your own";
}

Expected<std::string> Backend::disassemble(StringRef /*binary*/) {
  return createStringError("binaries for " + job_.target + " cannot be disassembled");
}

Expected<std::string> Backend::emitAssembly(Module& module) {
  auto object = emitObject(module);
  return object ? link({*object}) : std::move(object);
}

std::unique_ptr<TargetMachine> Backend::createMachine(const Triple& triple, StringRef cpu,
                                                      StringRef features) const {
  TargetOptions options;
  if (job_.options.fp_contract() == v1::FP_CONTRACT_FAST)
    options.AllowFPOpFusion = FPOpFusion::Fast;
  if (job_.options.fp_contract() == v1::FP_CONTRACT_OFF)
    options.AllowFPOpFusion = FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = job_.options.emit() == v1::EMIT_ASM;
  std::string error;
  const Target* target = TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) reportFatalInternalError(Twine(error));
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(triple, cpu, features, options, Reloc::PIC_, std::nullopt,
                                  static_cast<CodeGenOptLevel>(job_.options.opt_level())));
}

}  // namespace passmill::compiler
