#include "compiler/llvm/data_layout.h"

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/operations.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

class LayoutComparison {
 public:
  LayoutComparison(const DataLayout& own, const DataLayout& target) : own_(own), target_(target) {}

  Error check(const GlobalValue& owner) {
    owner_ = &owner;
    PASSMILL_TRY(check(owner.getValueType()));
    if (const auto* function = dyn_cast<Function>(&owner)) {
      for (const Argument& argument : function->args()) {
        PASSMILL_TRY(check(argument.getType()));
        PASSMILL_TRY(check(argument.getPointeeInMemoryValueType()));
      }
    }
    return forEachOperation(owner, [this](const User& operation) -> Error {
      if (operation.getType()->isPointerTy()) PASSMILL_TRY(check(operation.getType()));
      if (const auto* address = dyn_cast<GEPOperator>(&operation)) {
        return check(address->getSourceElementType());
      }
      const auto* slot = dyn_cast<AllocaInst>(&operation);
      return check(slot != nullptr ? slot->getAllocatedType() : nullptr);
    });
  }

 private:
  Error check(Type* type) {
    if (type == nullptr || !type->isSized() || !seen_.insert(type).second) return Error::success();
    for (Type* element : type->subtypes()) PASSMILL_TRY(check(element));
    if (own_.getTypeAllocSize(type) == target_.getTypeAllocSize(type) &&
        own_.getABITypeAlign(type) == target_.getABITypeAlign(type)) {
      return Error::success();
    }
    const auto shape = [&](const DataLayout& layout) {
      return "size " + std::to_string(layout.getTypeAllocSize(type).getKnownMinValue()) +
             " and alignment " + std::to_string(layout.getABITypeAlign(type).value());
    };
    std::string name;
    raw_string_ostream(name) << *type;
    return compileError("the module's data layout conflicts with the target's: '" + name + "' in " +
                        quoted(*owner_) + " has " + shape(own_) + ", not " + shape(target_));
  }

  const DataLayout& own_;
  const DataLayout& target_;
  const GlobalValue* owner_ = nullptr;
  SmallPtrSet<Type*, 32> seen_;
};

}  // namespace

Error adoptDataLayout(Module& module, const DataLayout& layout) {
  if (module.getDataLayout().isBigEndian()) {
    return compileError("the module's data layout is big-endian, and the target's is not");
  }
  if (module.getDataLayout() != layout) {
    LayoutComparison comparison(module.getDataLayout(), layout);
    for (const GlobalValue& value : module.global_values()) PASSMILL_TRY(comparison.check(value));
  }
  module.setDataLayout(layout);
  return Error::success();
}

}  // namespace passmill::compiler
