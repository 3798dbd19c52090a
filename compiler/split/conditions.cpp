#include "compiler/split/conditions.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

// Whether it varies if one of its operands does. A function may return a constant whatever it is
// given, and one constant can decide a combination of conditions.
bool passesOn(const User& user) {
  if (isa<CallBase>(user)) return isa<IntrinsicInst>(user);
  return !user.getType()->isIntegerTy(1) || isa<CmpInst, TruncInst>(user);
}

// What every call passes, or null.
const Value* commonArgument(const Argument& argument) {
  const Function& function = *argument.getParent();
  if (!function.isDiscardableIfUnused()) return nullptr;
  const Value* common = nullptr;
  for (const User* user : function.users()) {
    const auto* call = dyn_cast<CallBase>(user);
    if (call == nullptr || call->getCalledFunction() != &function) return nullptr;
    const Value* passed = call->getArgOperand(argument.getArgNo());
    if (common != nullptr && passed != common) return nullptr;
    common = passed;
  }
  return common;
}

// What a variable is given, if that happens once. Otherwise null.
const Value* onlyContent(const AllocaInst& variable) {
  const Value* content = nullptr;
  for (SmallVector<const User*> users(variable.users()); !users.empty();) {
    const User* user = users.pop_back_val();
    if (isa<AddrSpaceCastInst>(user)) {
      append_range(users, user->users());
    } else if (isa<StoreInst>(user) && content == nullptr) {
      content = user->getOperand(0);
    } else if (!isa<LoadInst, LifetimeIntrinsic>(user)) {
      return nullptr;
    }
  }
  return content;
}

}  // namespace

Conditions::Conditions(const Function& function) {
  SmallVector<const Value*> pending;
  const auto add = [&](const Value* value) {
    if (varying_.insert(value).second) pending.push_back(value);
  };
  if (function.hasKernelCallingConv()) {
    for (const Argument& argument : function.args()) add(&argument);
  }
  for (const Instruction& instruction : instructions(function)) {
    const auto* call = dyn_cast<IntrinsicInst>(&instruction);
    if (call == nullptr || !call->arg_empty()) continue;
    // Such as llvm.amdgcn.workitem.id.x and llvm.nvvm.read.ptx.sreg.tid.x.
    if (call->getCalledFunction()->getName().contains("id.")) add(call);
  }
  while (!pending.empty()) {
    const Value* value = pending.pop_back_val();
    for (const User* user : value->users()) {
      if (const auto* store = dyn_cast<StoreInst>(user)) {
        const Value* place = store->getPointerOperand()->stripPointerCasts();
        if (isa<AllocaInst>(place)) add(place);
      } else if (passesOn(*user)) {
        add(user);
      }
    }
  }
}

const ConstantInt* Conditions::constantOf(const Value& value, unsigned depth) {
  constexpr unsigned kMaxDepth = 16;
  if (isa<Constant>(value) || varies(value) || depth > kMaxDepth)
    return dyn_cast<ConstantInt>(&value);
  if (const auto [known, added] = constants_.try_emplace(&value); !added) return known->second;
  const Value* source = evaluate(value, depth);
  const ConstantInt* constant = source != nullptr ? constantOf(*source, depth + 1) : nullptr;
  return constants_[&value] = constant;
}

// Another value that it equals, or null. A variable stands for its content.
const Value* Conditions::evaluate(const Value& value, unsigned depth) {
  if (const auto* argument = dyn_cast<Argument>(&value))
    return dyn_cast_or_null<Constant>(commonArgument(*argument));
  if (const auto* variable = dyn_cast<AllocaInst>(&value)) return onlyContent(*variable);
  if (const auto* load = dyn_cast<LoadInst>(&value)) {
    const auto* variable = dyn_cast<AllocaInst>(load->getPointerOperand()->stripPointerCasts());
    const ConstantInt* content = variable != nullptr ? constantOf(*variable, depth + 1) : nullptr;
    return content != nullptr && content->getType() == load->getType() ? content : nullptr;
  }
  if (!isa<BinaryOperator, ICmpInst, CastInst, SelectInst>(value)) return nullptr;
  const auto& instruction = cast<Instruction>(value);
  SmallVector<Constant*, 3> operands;
  for (const Value* operand : instruction.operands()) {
    const ConstantInt* constant =
        operand->getType()->isIntegerTy() ? constantOf(*operand, depth + 1) : nullptr;
    if (constant == nullptr) return nullptr;
    operands.push_back(const_cast<ConstantInt*>(constant));
  }
  return ConstantFoldInstOperands(&instruction, operands, instruction.getDataLayout());
}

}  // namespace passmill::compiler
