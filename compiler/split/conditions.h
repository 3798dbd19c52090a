#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Instructions.h>

namespace passmill::compiler {

// Guesses which of a function's values the optimizer will know. It follows them through local
// variables, where unoptimized IR keeps them. Many values are neither constant nor varying.
class Conditions {
 public:
  explicit Conditions(const llvm::Function& function);

  // The number that it will be, or null.
  const llvm::ConstantInt* constantOf(const llvm::Value& value, unsigned depth = 0);
  // Whether it comes from a kernel's arguments or a thread's place, which only a launch tells.
  [[nodiscard]] bool varies(const llvm::Value& value) const { return varying_.contains(&value); }

 private:
  const llvm::Value* evaluate(const llvm::Value& value, unsigned depth);

  llvm::DenseMap<const llvm::Value*, const llvm::ConstantInt*> constants_;
  llvm::DenseSet<const llvm::Value*> varying_;
};

}  // namespace passmill::compiler
