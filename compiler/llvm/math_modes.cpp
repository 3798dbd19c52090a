#include "compiler/llvm/math_modes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

bool involvesFloats(const CallBase& call) {
  return call.getType()->isFPOrFPVectorTy() ||
         any_of(call.args(), [](const Use& use) { return use->getType()->isFPOrFPVectorTy(); });
}

MathModes modesAllowedBy(const CallBase& call) {
  const Function& caller = *call.getFunction();
  const auto says = [&](StringRef attribute, StringRef value = "true") {
    return caller.getFnAttribute(attribute).getValueAsString() == value;
  };
  const FastMathFlags flags = isa<FPMathOperator>(call) ? call.getFastMathFlags() : FastMathFlags();
  const bool unsafe = says("unsafe-fp-math") || (flags.approxFunc() && flags.allowReassoc() &&
                                                 flags.allowReciprocal() && flags.noSignedZeros());
  return {
      .flush_denormals = caller.getDenormalMode(APFloat::IEEEsingle()).outputsAreZero(),
      .finite_only = (flags.noNaNs() || says("no-nans-fp-math")) &&
                     (flags.noInfs() || says("no-infs-fp-math")),
      .unsafe = unsafe,
      .approximate_sqrt = unsafe || flags.approxFunc() || says("approx-func-fp-math") ||
                          says("correctly-rounded-divide-sqrt-fp-math", "false"),
  };
}

}  // namespace

std::map<MathModes, std::vector<CallBase*>> relaxedCalls(Module& module) {
  std::map<MathModes, std::vector<CallBase*>> calls;
  for (Function& callee : module) {
    if (!callee.isDeclaration() || callee.isIntrinsic()) continue;
    for (const Use& use : callee.uses()) {
      auto* call = dyn_cast<CallBase>(use.getUser());
      if (call == nullptr || !call->isCallee(&use) || !involvesFloats(*call)) continue;
      if (const MathModes modes = modesAllowedBy(*call); modes != MathModes{})
        calls[modes].push_back(call);
    }
  }
  return calls;
}

void forbidContraction(Module& module) {
  for (Function& function : module) {
    for (Instruction& instruction : make_early_inc_range(instructions(function))) {
      if (!isa<FPMathOperator>(instruction)) continue;
      instruction.setHasAllowContract(false);
      const auto* call = dyn_cast<IntrinsicInst>(&instruction);
      if (call == nullptr || call->getIntrinsicID() != Intrinsic::fmuladd) continue;
      IRBuilder<> builder(&instruction);
      builder.setFastMathFlags(call->getFastMathFlags());
      Value* product = builder.CreateFMul(call->getArgOperand(0), call->getArgOperand(1));
      instruction.replaceAllUsesWith(builder.CreateFAdd(product, call->getArgOperand(2)));
      instruction.eraseFromParent();
    }
  }
}

}  // namespace passmill::compiler
