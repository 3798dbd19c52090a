// First each instruction is repeated in a wider type, between extensions of its operands and a
// truncation of its result. Then each extension of a truncation becomes a mask or two shifts, which
// leaves the narrow values unused. The back end needs that second step for ordinary widths too.
#include "compiler/targets/spirv/integers.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler::khronos {
namespace {

using namespace llvm;

// A boolean is odd only where it counts as a number.
bool isOdd(const Type* type) {
  return type->isIntOrIntVectorTy() && !isSpirvInteger(*type) && !type->isIntOrIntVectorTy(1) &&
         type->getScalarSizeInBits() < 64;
}

Type* widened(Type* type) {
  return type->getWithNewBitWidth(std::max(8U, bit_ceil(type->getScalarSizeInBits())));
}

bool countsBooleans(const Instruction& instruction) {
  const auto* comparison = dyn_cast<ICmpInst>(&instruction);
  const bool arithmetic = comparison != nullptr
                              ? comparison->isRelational()
                              : isa<BinaryOperator>(instruction) && !instruction.isBitwiseLogicOp();
  if (isa<FPToSIInst, FPToUIInst>(instruction)) return instruction.getType()->isIntOrIntVectorTy(1);
  return (arithmetic || isa<SIToFPInst>(instruction)) &&
         instruction.getOperand(0)->getType()->isIntOrIntVectorTy(1);
}

bool readsAsSigned(const Instruction& instruction, unsigned operand) {
  if (const auto* comparison = dyn_cast<ICmpInst>(&instruction)) return comparison->isSigned();
  return isa<SIToFPInst, GetElementPtrInst>(instruction) ||
         is_contained({Instruction::SDiv, Instruction::SRem}, instruction.getOpcode()) ||
         (instruction.getOpcode() == Instruction::AShr && operand == 0);
}

void widen(Instruction& instruction, bool booleans) {
  const auto isNarrow = [&](const Type* type) {
    return isOdd(type) || (booleans && type->isIntOrIntVectorTy(1));
  };
  IRBuilder<> builder(&instruction);
  auto* phi = dyn_cast<PHINode>(&instruction);
  for (Use& operand : instruction.operands()) {
    if (!isNarrow(operand->getType())) continue;
    if (phi != nullptr) builder.SetInsertPoint(phi->getIncomingBlock(operand)->getTerminator());
    Value* wide = builder.CreateIntCast(operand, widened(operand->getType()),
                                        readsAsSigned(instruction, operand.getOperandNo()));
    // The entries of one predecessor must stay the same value.
    phi != nullptr ? phi->setIncomingValueForBlock(phi->getIncomingBlock(operand), wide)
                   : operand.set(wide);
  }
  instruction.dropPoisonGeneratingFlags();
  Type* narrow = instruction.getType();
  if (!isNarrow(narrow) || isa<CmpInst>(instruction)) return;

  Value* placeholder = PoisonValue::get(widened(narrow));
  const BasicBlock::iterator after = phi != nullptr ? instruction.getParent()->getFirstInsertionPt()
                                                    : std::next(instruction.getIterator());
  auto* result = new TruncInst(placeholder, narrow, "", after);
  instruction.replaceAllUsesWith(result);
  instruction.mutateType(placeholder->getType());
  result->setOperand(0, &instruction);
}

unsigned lengthOf(const Type* type) {
  return type->isVectorTy() ? cast<FixedVectorType>(type)->getNumElements() : 1;
}

// Widening would move the bits of such a cast. It is how the optimizer asks whether any or all of a
// vector's conditions hold, among other things.
bool packsBits(const Instruction& instruction) {
  if (!isa<BitCastInst>(instruction)) return false;
  const std::array types = {instruction.getOperand(0)->getType(), instruction.getType()};
  return types[0]->getPrimitiveSizeInBits().getKnownMinValue() <= 64 &&
         none_of(types, [](const Type* type) { return type->isScalableTy(); }) &&
         any_of(types, [](const Type* type) { return isOdd(type) || type->isIntOrIntVectorTy(1); });
}

void repack(Instruction& cast) {
  IRBuilder<> builder(&cast);
  const auto asInteger = [&](Type* type) { return builder.getIntNTy(type->getScalarSizeInBits()); };
  Value* source = cast.getOperand(0);
  Type* from = source->getType();
  Type* wide = widened(builder.getIntNTy(from->getPrimitiveSizeInBits()));
  Value* bits = ConstantInt::get(wide, 0);
  for (uint64_t i = 0; i < lengthOf(from); ++i) {
    Value* element = from->isVectorTy() ? builder.CreateExtractElement(source, i) : source;
    element = builder.CreateZExt(builder.CreateBitCast(element, asInteger(from)), wide);
    bits = builder.CreateOr(builder.CreateShl(element, i * from->getScalarSizeInBits()), bits);
  }
  Type* to = cast.getType();
  Value* result = PoisonValue::get(to);
  for (uint64_t i = 0; i < lengthOf(to); ++i) {
    Value* element =
        builder.CreateTrunc(builder.CreateLShr(bits, i * to->getScalarSizeInBits()), asInteger(to));
    element = builder.CreateBitCast(element, to->getScalarType());
    result = to->isVectorTy() ? builder.CreateInsertElement(result, element, i) : element;
  }
  cast.replaceAllUsesWith(result);
  cast.eraseFromParent();
}

// The value of a chain of casts as `type`, in which only the low bits of the chain's type count.
Value* lowBits(IRBuilderBase& builder, Value* value, Type* type);

Value* extended(IRBuilderBase& builder, Value* value, Type* type, bool is_signed) {
  if (value->getType()->isIntOrIntVectorTy(1) && !isa<TruncInst>(value))
    return builder.CreateIntCast(value, type, is_signed);
  const unsigned width = type->getScalarSizeInBits();
  const unsigned kept = std::min(width, value->getType()->getScalarSizeInBits());
  Value* low = lowBits(builder, value, type);
  if (kept == width) return low;
  if (!is_signed) return builder.CreateAnd(low, APInt::getLowBitsSet(width, kept));
  return builder.CreateAShr(builder.CreateShl(low, width - kept), width - kept);
}

Value* lowBits(IRBuilderBase& builder, Value* value, Type* type) {
  if (auto* truncation = dyn_cast<TruncInst>(value))
    return lowBits(builder, truncation->getOperand(0), type);
  if (isa<ZExtInst, SExtInst>(value))
    return extended(builder, cast<CastInst>(value)->getOperand(0), type, isa<SExtInst>(value));
  return builder.CreateZExtOrTrunc(value, type);
}

// The cast's result without a step through an odd integer or another truncation. Null if it has
// none.
Value* shortcut(CastInst& cast) {
  Value* source = cast.getOperand(0);
  Type* type = cast.getType();
  if (isOdd(type) || source->getType()->isIntOrIntVectorTy(1) ||
      !(isOdd(source->getType()) || isa<TruncInst>(source) || type->isIntOrIntVectorTy(1))) {
    return nullptr;
  }
  IRBuilder<> builder(&cast);
  if (!type->isIntOrIntVectorTy(1)) return extended(builder, source, type, isa<SExtInst>(cast));
  return builder.CreateIsNotNull(
      builder.CreateAnd(lowBits(builder, source, widened(source->getType())), 1));
}

// The back end would access the bytes of the wider integer.
bool accessesOddBytes(const Instruction& instruction) {
  if (!isa<LoadInst, StoreInst>(instruction)) return false;
  Type* type = getLoadStoreType(&instruction);
  const DataLayout& layout = instruction.getDataLayout();
  return isOdd(type) && layout.getTypeStoreSize(type) != layout.getTypeStoreSize(widened(type));
}

// It leaves casts for `repack`.
Error accessByBytes(Instruction& access) {
  Type* type = getLoadStoreType(&access);
  // Vulkan has no pointers to a value's bytes.
  if (access.getModule()->getTargetTriple().isVulkanOS() || access.isAtomic() ||
      type->isScalableTy() || type->getPrimitiveSizeInBits() > 64) {
    return compileError("function " + quoted(*access.getFunction()) + " uses '" +
                            access.getOpcodeName() + "' of integers of " +
                            Twine(type->getScalarSizeInBits()) +
                            " bits, which SPIR-V does not have",
                        locationOf(access));
  }
  IRBuilder<> builder(&access);
  Type* byte = builder.getInt8Ty();
  Type* packed = builder.getIntNTy(type->getPrimitiveSizeInBits());
  Type* wide = widened(packed);
  const bool stores = isa<StoreInst>(access);
  Value* bits = stores
                    ? builder.CreateZExt(builder.CreateBitCast(access.getOperand(0), packed), wide)
                    : ConstantInt::get(wide, 0);
  for (uint64_t i = 0; i < access.getDataLayout().getTypeStoreSize(type); ++i) {
    Value* address = builder.CreateConstGEP1_64(byte, getLoadStorePointerOperand(&access), i);
    if (stores) {
      builder.CreateStore(builder.CreateTrunc(builder.CreateLShr(bits, 8 * i), byte), address,
                          access.isVolatile());
    } else {
      Value* loaded = builder.CreateLoad(byte, address, access.isVolatile());
      bits = builder.CreateOr(builder.CreateShl(builder.CreateZExt(loaded, wide), 8 * i), bits);
    }
  }
  if (!stores)
    access.replaceAllUsesWith(builder.CreateBitCast(builder.CreateTrunc(bits, packed), type));
  access.eraseFromParent();
  return Error::success();
}

Error widenIn(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    if (accessesOddBytes(instruction)) PASSMILL_TRY(accessByBytes(instruction));
  }
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    if (packsBits(instruction)) repack(instruction);
  }
  for (Instruction* instruction : to_vector(make_pointer_range(instructions(function)))) {
    if (auto* choice = dyn_cast<SwitchInst>(instruction)) {
      if (!isOdd(choice->getCondition()->getType())) continue;
      IRBuilder<> builder(choice);
      Type* wide = widened(choice->getCondition()->getType());
      choice->setCondition(builder.CreateZExt(choice->getCondition(), wide));
      for (auto entry : choice->cases())
        entry.setValue(llvm::cast<ConstantInt>(builder.CreateZExt(entry.getCaseValue(), wide)));
    } else if (isa<BinaryOperator, ICmpInst, SelectInst, PHINode, FreezeInst, SIToFPInst,
                   UIToFPInst, FPToSIInst, FPToUIInst, GetElementPtrInst, ExtractElementInst,
                   InsertElementInst, ShuffleVectorInst>(instruction)) {
      const bool booleans = countsBooleans(*instruction);
      if (booleans || isOdd(instruction->getType()) ||
          any_of(instruction->operands(), [](const Use& use) { return isOdd(use->getType()); })) {
        widen(*instruction, booleans);
      }
    }
  }

  SmallVector<WeakTrackingVH> replaced;
  for (Instruction& instruction : instructions(function)) {
    if (!isa<TruncInst, ZExtInst, SExtInst>(instruction)) continue;
    if (Value* direct = shortcut(cast<CastInst>(instruction))) {
      instruction.replaceAllUsesWith(direct);
      replaced.emplace_back(&instruction);
    } else if (instruction.use_empty()) {
      replaced.emplace_back(&instruction);
    }
  }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  return Error::success();
}

}  // namespace

bool isSpirvInteger(const Type& type) {
  return type.isIntOrIntVectorTy() && is_contained({8U, 16U, 32U, 64U}, type.getScalarSizeInBits());
}

Error widenOddIntegers(Module& module) {
  for (Function& function : module) PASSMILL_TRY(widenIn(function));
  return Error::success();
}

}  // namespace passmill::compiler::khronos
