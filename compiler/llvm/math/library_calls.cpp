#include "compiler/llvm/math/library_calls.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler::math {
namespace {

using namespace llvm;
using enum Target::Family;

// The libraries have C's names, and so have most intrinsics.
StringRef stemOf(const Operation& operation, const Target& target) {
  if (operation.opcode() == Instruction::FRem) return "fmod";
  if (operation.intrinsic() == Intrinsic::powi && target.family != kNvidia) return "pown";
  return Intrinsic::getBaseName(operation.intrinsic()).split('.').second;
}

std::string symbolOf(StringRef stem, const FunctionType& type, const Target& target) {
  const bool single = type.getReturnType()->isFloatTy();
  if (target.family == kAmd) return ("__ocml_" + stem + (single ? "_f32" : "_f64")).str();
  if (target.family == kNvidia) return ("__nv_" + stem + (single ? "f" : "")).str();
  std::string mangled = ("_Z" + Twine(stem.size()) + stem).str();
  const char real = single ? 'f' : 'd';
  for (const Type* parameter : type.params()) mangled += parameter->isIntegerTy() ? 'i' : real;
  return mangled;
}

Term call(IRBuilderBase& builder, StringRef stem, ArrayRef<Value*> arguments,
          const Target& target) {
  Function* caller = builder.GetInsertBlock()->getParent();
  Module& module = *caller->getParent();
  FunctionType* type = FunctionType::get(
      arguments.front()->getType(),
      map_to_vector(arguments, [](const Value* argument) { return argument->getType(); }), false);
  const std::string symbol = symbolOf(stem, *type, target);
  // The optimizer may have fitted an internal copy to its callers. And a function of this name that
  // is written with the intrinsic must not call itself.
  GlobalValue* taken = module.getNamedValue(symbol);
  if (taken != nullptr && (taken->hasLocalLinkage() || taken == caller))
    taken->setName(symbol + ".own");

  CallInst* called = builder.CreateCall(module.getOrInsertFunction(symbol, type), arguments);
  if (auto* function = dyn_cast<Function>(called->getCalledOperand())) {
    if (target.family == kOpenCl && function->hasOneUse())
      function->setCallingConv(CallingConv::SPIR_FUNC);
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

Value* callLibrary(IRBuilderBase& builder, const Operation& operation, const Target& target) {
  const SmallVector<Value*, 3> arguments = operation.operands();
  if (operation.intrinsic() != Intrinsic::sincospi)
    return call(builder, stemOf(operation, target), arguments, target).value();
  const Term sine = call(builder, "sinpi", arguments, target);
  return sine.paired(call(builder, "cospi", arguments, target)).value();
}

}  // namespace passmill::compiler::math
