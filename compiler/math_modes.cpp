#include "compiler/math_modes.h"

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

MathModes mathModesOf(const Module& module) {
  std::optional<MathModes> agreed;
  for (const Function& callee : module) {
    if (!callee.isDeclaration() || callee.isIntrinsic()) continue;
    for (const Use& use : callee.uses()) {
      const auto* call = dyn_cast<CallBase>(use.getUser());
      if (call == nullptr || !call->isCallee(&use)) return {};
      if (!involvesFloats(*call)) continue;
      const MathModes allowed = modesAllowedBy(*call);
      MathModes& modes = agreed ? *agreed : agreed.emplace(allowed);
      modes.flush_denormals &= allowed.flush_denormals;
      modes.finite_only &= allowed.finite_only;
      modes.unsafe &= allowed.unsafe;
      modes.approximate_sqrt &= allowed.approximate_sqrt;
    }
  }
  return agreed.value_or(MathModes{});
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
