#pragma once

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

namespace passmill::compiler {

// Visits the instructions of a function, or the initializer of a variable, and once each the
// constants that those use, globals included. They come in the order of first use, which is
// how front ends order functions. It does not go into other globals. Stops at the
// first error of `visit(const llvm::User&)`.
template <class Visit>
llvm::Error forEachOperation(const llvm::GlobalValue& owner, Visit visit) {
  llvm::SmallPtrSet<const llvm::Constant*, 16> seen;
  llvm::SmallVector<const llvm::Constant*> pending;
  const auto visitOperands = [&](const llvm::User& user) {
    for (const llvm::Value* operand : user.operand_values()) {
      const auto* constant = llvm::dyn_cast_or_null<llvm::Constant>(operand);
      if (constant != nullptr && !llvm::isa<llvm::ConstantData>(constant) &&
          seen.insert(constant).second) {
        pending.push_back(constant);
      }
    }
  };

  visitOperands(owner);
  if (const auto* function = llvm::dyn_cast<llvm::Function>(&owner)) {
    for (const llvm::Instruction& instruction : llvm::instructions(*function)) {
      if (llvm::Error error = visit(instruction)) return error;
      visitOperands(instruction);
    }
  }
  for (size_t next = 0; next < pending.size();) {
    const llvm::Constant& constant = *pending[next++];
    if (llvm::Error error = visit(constant)) return error;
    if (!llvm::isa<llvm::GlobalValue>(constant)) visitOperands(constant);
  }
  return llvm::Error::success();
}

}  // namespace passmill::compiler
