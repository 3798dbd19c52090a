#include "compiler/llvm/specialize.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/target.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

Error noSuchKernel(const Module& module, const v1::Specialization& fact, const KernelAbi& abi) {
  constexpr size_t kMaxListed = 8;
  SmallVector<StringRef> names;
  for (const Function& function : module) {
    if (!function.isDeclaration() && abi.isKernel(function)) names.push_back(function.getName());
  }
  if (names.size() > kMaxListed) names[kMaxListed] = "...";
  names.truncate(std::min(names.size(), kMaxListed + 1));
  return cannotSpecialize(fact, "there is no such kernel" +
                                    (names.empty() ? "" : "; the module has " + join(names, ", ")));
}

Error foldValue(Argument& argument, const v1::Specialization& fact) {
  Type* type = argument.getType();
  if (type->isIntegerTy()) {
    Expected<APInt> value = integerValue(fact, type->getIntegerBitWidth());
    if (value) argument.replaceAllUsesWith(ConstantInt::get(type, *value));
    return value.takeError();
  }
  if (!type->isFloatingPointTy())
    return cannotSpecialize(fact, "it is not an integer or a floating-point number");
  Expected<APFloat> value = floatValue(fact, type->getFltSemantics());
  if (value) argument.replaceAllUsesWith(ConstantFP::get(type, *value));
  return value.takeError();
}

SmallVector<CallInst*> callsOf(Function* callee) {
  SmallVector<CallInst*> calls;
  for (User* user : callee->users()) {
    auto* call = dyn_cast<CallInst>(user);
    if (call != nullptr && call->getCalledFunction() == callee) calls.push_back(call);
  }
  return calls;
}

Error fixBlock(Function& kernel, const v1::Specialization& fact, const KernelAbi& abi) {
  const SmallVector<unsigned, 3> block = {fact.block().x(), fact.block().y(), fact.block().z()};
  SmallVector<unsigned, 3> required = abi.requiredBlock(kernel);
  if (!required.empty()) {
    required.resize(3, 1);
    return required == block ? Error::success()
                             : cannotSpecialize(fact, "it requires another block size");
  }
  return abi.requireBlock(kernel, block)
             ? Error::success()
             : cannotSpecialize(fact, "its own bounds do not allow that block size");
}

}  // namespace

Error cannotSpecialize(const v1::Specialization& fact, const Twine& reason) {
  const std::string argument =
      fact.has_block() ? "" : "argument " + std::to_string(fact.argument()) + " of ";
  return compileError("cannot specialize " + argument + "'" + fact.kernel() + "': " + reason);
}

Error checkPosition(const v1::Specialization& fact, size_t arguments) {
  if (fact.argument() < arguments) return Error::success();
  return cannotSpecialize(fact, "it has " + Twine(arguments) + " arguments, counted from 0");
}

Expected<APInt> integerValue(const v1::Specialization& fact, unsigned bits) {
  StringRef text = fact.value();
  if (bits == 1 && (text == "true" || text == "false")) return APInt(1, text == "true" ? 1 : 0);
  const bool negative = text.consume_front("-");
  const unsigned radix = text.consume_front_insensitive("0x") ? 16 : 10;
  if (APInt value; !text.getAsInteger(radix, value)) {
    value = value.zext(value.getBitWidth() + 1);
    if (negative) value.negate();
    if (negative ? value.isSignedIntN(bits) : value.isIntN(bits)) return value.sextOrTrunc(bits);
  }
  return cannotSpecialize(fact,
                          "'" + fact.value() + "' is not an integer of " + Twine(bits) + " bits");
}

Expected<APFloat> floatValue(const v1::Specialization& fact, const fltSemantics& semantics) {
  APFloat value(semantics);
  const auto status =
      expectedToOptional(value.convertFromString(fact.value(), APFloat::rmNearestTiesToEven));
  if (status && (*status & APFloat::opOverflow) == 0) return value;
  return cannotSpecialize(fact, "'" + fact.value() + "' is not a floating-point number of " +
                                    Twine(APFloat::getSizeInBits(semantics)) + " bits");
}

void foldCalls(Function& kernel, StringRef name, ArrayRef<unsigned> values) {
  Function* folded = kernel.getParent()->getFunction(name);
  if (folded == nullptr || !folded->getReturnType()->isIntegerTy()) return;
  SetVector<Function*> leading;
  leading.insert(folded);
  for (size_t next = 0; next < leading.size(); ++next) {
    for (CallInst* call : callsOf(leading[next])) leading.insert(call->getFunction());
  }
  // The outermost first, and each once, so that recursion ends.
  for (Function* callee : reverse(leading)) {
    for (CallInst* call : callsOf(callee)) {
      if (call->getFunction() != &kernel) continue;
      if (callee == folded) {
        const auto* selector = call->arg_empty() ? ConstantInt::getFalse(kernel.getContext())
                                                 : dyn_cast<ConstantInt>(call->getArgOperand(0));
        if (selector == nullptr || selector->uge(values.size())) continue;
        call->replaceAllUsesWith(
            ConstantInt::get(call->getType(), values[selector->getZExtValue()]));
      } else if (!call->isNoInline() && !callee->isInterposable() &&
                 isInlineViable(*callee).isSuccess()) {
        InlineFunctionInfo inlined;
        InlineFunction(*call, inlined, /*MergeAttributes=*/true);
      }
    }
  }
}

Error specialize(Module& module, const v1::Specialization& fact, const KernelAbi& abi) {
  Function* kernel = module.getFunction(fact.kernel());
  if (kernel == nullptr || kernel->isDeclaration() || !abi.isKernel(*kernel))
    return noSuchKernel(module, fact, abi);
  if (any_of(kernel->users(), IsaPred<CallBase>))
    return cannotSpecialize(fact, "another function calls it");
  if (fact.has_block()) return fixBlock(*kernel, fact, abi);

  PASSMILL_TRY(checkPosition(fact, kernel->arg_size()));
  Argument& argument = *kernel->getArg(fact.argument());
  if (fact.has_value()) return foldValue(argument, fact);
  if (!argument.getType()->isPointerTy() || argument.hasPointeeInMemoryValueAttr()) {
    return cannotSpecialize(fact, "it is not a pointer, so it has no alignment");
  }
  // On a pointer to workgroup memory, the attribute tells the runtime how to lay that out.
  if (argument.getType()->getPointerAddressSpace() == SplitRules().workgroup_space)
    return Error::success();
  const Align alignment = std::max(Align(fact.alignment()), argument.getParamAlign().valueOrOne());
  argument.addAttr(Attribute::getWithAlignment(module.getContext(), alignment));
  return Error::success();
}

}  // namespace passmill::compiler
