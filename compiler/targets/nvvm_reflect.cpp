#include "compiler/targets/nvvm_reflect.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler {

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

}  // namespace passmill::compiler
