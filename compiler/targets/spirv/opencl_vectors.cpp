#include "compiler/targets/spirv/opencl_vectors.h"

#include <llvm/Analysis/Utils/Local.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/blame.h"
#include "compiler/llvm/optimize.h"

namespace passmill::compiler::khronos {
namespace {

using namespace llvm;

bool hasOddVector(const Type* type) {
  const auto* vector = dyn_cast<FixedVectorType>(type);
  if (vector == nullptr) return any_of(type->subtypes(), hasOddVector);
  return vector->getElementType()->isPointerTy() ||
         !is_contained({2U, 3U, 4U, 8U, 16U}, vector->getNumElements());
}

bool hasOddValue(const Instruction& instruction) {
  return hasOddVector(instruction.getType()) || any_of(instruction.operands(), [](const Use& use) {
           return hasOddVector(use->getType());
         });
}

// Here the type only measures memory, which bytes do as well.
void measureInBytes(Instruction& instruction) {
  const DataLayout& layout = instruction.getDataLayout();
  if (auto* slot = dyn_cast<AllocaInst>(&instruction)) {
    if (!hasOddVector(slot->getAllocatedType())) return;
    slot->setAllocatedType(ArrayType::get(Type::getInt8Ty(slot->getContext()),
                                          layout.getTypeAllocSize(slot->getAllocatedType())));
  } else if (auto* address = dyn_cast<GetElementPtrInst>(&instruction)) {
    if (!hasOddVector(address->getSourceElementType())) return;
    IRBuilder<> builder(address);
    address->replaceAllUsesWith(builder.CreatePtrAdd(address->getPointerOperand(),
                                                     emitGEPOffset(&builder, layout, address)));
    address->eraseFromParent();
  }
}

const Instruction* findOddValue(const Module& module) {
  for (const Function& function : module) {
    for (const Instruction& instruction : instructions(function)) {
      // These only gather the elements for the operation that is to blame.
      if (!isa<InsertElementInst>(instruction) && hasOddValue(instruction)) return &instruction;
    }
  }
  return nullptr;
}

}  // namespace

Error splitOddVectors(Module& module, TargetMachine& machine, const JobContext& job) {
  for (Function& function : module)
    for_each(make_early_inc_range(instructions(function)), measureInBytes);
  if (findOddValue(module) == nullptr) return Error::success();

  // The passes skip a function that is not to be optimized.
  for (Function& function : module) function.removeFnAttr(Attribute::OptimizeNone);
  PASSMILL_TRY(runPipeline(module,
                           "function(expand-reductions,scalarize-masked-mem-intrin,scalarizer<load-"
                           "store>,instsimplify,dce)",
                           machine, job));
  const Instruction* whole = findOddValue(module);
  if (whole == nullptr) return Error::success();
  const std::string what =
      std::string("'") + whole->getOpcodeName() +
      "' of a vector of pointers, or a vector whose length is not 2, 3, 4, 8 or 16";
  return compileError(cannotCompile(*whole, what, job.target), locationOf(*whole));
}

}  // namespace passmill::compiler::khronos
