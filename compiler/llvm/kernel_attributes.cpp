#include "compiler/llvm/kernel_attributes.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler {

using namespace llvm;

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

BlockShape requiredWorkGroupSize(const Function& kernel) {
  BlockShape block;
  if (const MDNode* sizes = kernel.getMetadata("reqd_work_group_size")) {
    for (const MDOperand& size : sizes->operands()) {
      if (const auto* constant = mdconst::dyn_extract_or_null<ConstantInt>(size)) {
        block.push_back(constant->getLimitedValue(UINT_MAX));
      }
    }
  }
  return block;
}

void requireWorkGroupSize(Function& kernel, ArrayRef<unsigned> block) {
  SmallVector<Metadata*, 3> sizes;
  for (const unsigned size : block) {
    sizes.push_back(
        ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(kernel.getContext()), size)));
  }
  kernel.setMetadata("reqd_work_group_size", MDNode::get(kernel.getContext(), sizes));
}

}  // namespace passmill::compiler
