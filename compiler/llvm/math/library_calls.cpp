#include "compiler/llvm/math/library_calls.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler::math {
namespace {

using namespace llvm;

// The libraries have C's names, and so have most intrinsics.
StringRef stemOf(const Operation& operation, const MathLibrary& library) {
  if (operation.opcode() == Instruction::FRem) return "fmod";
  if (operation.intrinsic() == Intrinsic::powi) return library.powi;
  return Intrinsic::getBaseName(operation.intrinsic()).split('.').second;
}

Term call(IRBuilderBase& builder, StringRef stem, ArrayRef<Value*> arguments,
          const MathLibrary& library) {
  Function* caller = builder.GetInsertBlock()->getParent();
  Module& module = *caller->getParent();
  FunctionType* type = FunctionType::get(
      arguments.front()->getType(),
      map_to_vector(arguments, [](const Value* argument) { return argument->getType(); }), false);
  const std::string symbol = library.symbolOf(stem, *type);
  // The optimizer may have fitted an internal copy to its callers. And a function of this name that
  // is written with the intrinsic must not call itself.
  GlobalValue* taken = module.getNamedValue(symbol);
  if (taken != nullptr && (taken->hasLocalLinkage() || taken == caller))
    taken->setName(symbol + ".own");

  CallInst* called = builder.CreateCall(module.getOrInsertFunction(symbol, type), arguments);
  if (auto* function = dyn_cast<Function>(called->getCalledOperand())) {
    if (library.convention != CallingConv::C && function->hasOneUse())
      function->setCallingConv(library.convention);
    called->setCallingConv(function->getCallingConv());
  }
  return {builder, called};
}

}  // namespace

bool isElementaryFunction(const Operation& operation) {
  return is_contained(
      {Intrinsic::sin, Intrinsic::cos, Intrinsic::tan, Intrinsic::sincospi, Intrinsic::asin,
       Intrinsic::acos, Intrinsic::atan, Intrinsic::atan2, Intrinsic::sinh, Intrinsic::cosh,
       Intrinsic::tanh, Intrinsic::exp, Intrinsic::exp2, Intrinsic::exp10, Intrinsic::log,
       Intrinsic::log2, Intrinsic::log10, Intrinsic::pow},
      operation.intrinsic());
}

Value* callLibrary(IRBuilderBase& builder, const Operation& operation, const MathLibrary& library) {
  const SmallVector<Value*, 3> arguments = operation.operands();
  if (operation.intrinsic() != Intrinsic::sincospi)
    return call(builder, stemOf(operation, library), arguments, library).value();
  const Term sine = call(builder, "sinpi", arguments, library);
  return sine.paired(call(builder, "cospi", arguments, library)).value();
}

}  // namespace passmill::compiler::math
