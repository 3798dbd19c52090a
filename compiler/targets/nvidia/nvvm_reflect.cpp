#include "compiler/targets/nvidia/nvvm_reflect.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler::nvidia {

using namespace llvm;

void answerReflection(Module& library, StringRef question, unsigned answer) {
  for (const StringRef name : {"__nvvm_reflect", "llvm.nvvm.reflect"}) {
    Function* reflect = library.getFunction(name);
    if (reflect == nullptr) continue;
    for (User* user : make_early_inc_range(reflect->users())) {
      auto* call = dyn_cast<CallInst>(user);
      StringRef asked;
      if (call == nullptr || call->arg_size() != 1 ||
          !getConstantStringInfo(call->getArgOperand(0)->stripPointerCasts(), asked) ||
          asked != question) {
        continue;
      }
      call->replaceAllUsesWith(ConstantInt::get(call->getType(), answer));
      call->eraseFromParent();
    }
  }
}

void settleReflection(Module& library) {
  NamedMDNode* flags = library.getModuleFlagsMetadata();
  if (flags == nullptr) return;
  const SmallVector<MDNode*> all(flags->operands());
  flags->clearOperands();
  for (MDNode* flag : all) {
    const StringRef name = cast<MDString>(flag->getOperand(1))->getString();
    const auto* value = mdconst::dyn_extract_or_null<ConstantInt>(flag->getOperand(2));
    if (value != nullptr && (name == "nvvm-reflect-ftz" || name == "nvvm-reflect-prec-sqrt")) {
      answerReflection(library, name.ends_with("ftz") ? "__CUDA_FTZ" : "__CUDA_PREC_SQRT",
                       value->isZero() ? 0 : 1);
    } else {
      flags->addOperand(flag);
    }
  }
}

}  // namespace passmill::compiler::nvidia
