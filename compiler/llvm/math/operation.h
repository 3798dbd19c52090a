#pragma once

#include <llvm/IR/IntrinsicInst.h>

#include "compiler/llvm/math/term.h"

namespace passmill::compiler::math {

// An instruction or a call of an intrinsic, seen alike.
class Operation {
 public:
  explicit Operation(llvm::Instruction& instruction) : instruction_(&instruction) {}

  [[nodiscard]] llvm::Instruction& instruction() const { return *instruction_; }
  [[nodiscard]] unsigned opcode() const { return instruction_->getOpcode(); }
  [[nodiscard]] llvm::Intrinsic::ID intrinsic() const {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(instruction_);
    return call != nullptr ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic;
  }

  [[nodiscard]] llvm::SmallVector<llvm::Value*, 3> operands() const {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(instruction_);
    return llvm::SmallVector<llvm::Value*, 3>(
        call != nullptr ? call->args() : std::as_const(*instruction_).operands());
  }
  [[nodiscard]] llvm::Value* operand(unsigned index) const {
    return instruction_->getOperand(index);
  }
  [[nodiscard]] Term operand(llvm::IRBuilderBase& builder, unsigned index) const {
    return {builder, operand(index)};
  }

  // The element types of an operand and of the result.
  [[nodiscard]] llvm::Type* type(unsigned index = 0) const {
    return operand(index)->getType()->getScalarType();
  }
  [[nodiscard]] llvm::Type* resultType() const { return instruction_->getType()->getScalarType(); }

  [[nodiscard]] llvm::FastMathFlags flags() const {
    if (llvm::isa<llvm::FPMathOperator>(instruction_)) return instruction_->getFastMathFlags();
    return {};
  }
  [[nodiscard]] bool mayApproximate() const { return flags().approxFunc(); }

 private:
  llvm::Instruction* instruction_;
};

}  // namespace passmill::compiler::math
