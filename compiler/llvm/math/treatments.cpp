#include "compiler/llvm/math/treatments.h"

#include <llvm/Analysis/SimplifyQuery.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include "compiler/llvm/math/expansions.h"
#include "compiler/targets/target.h"

namespace passmill::compiler::math {
namespace {

using namespace llvm;
using enum Treatment;

// Loads, stores, selects and calls only move values, which may then have any type.
bool computes(const Operation& operation) {
  const Instruction& instruction = operation.instruction();
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction)) {
    return call->arg_size() > 0 && !call->getCalledFunction()->isTargetIntrinsic() &&
           (call->doesNotAccessMemory() || isa<ConstrainedFPIntrinsic>(call));
  }
  return isa<BinaryOperator, UnaryOperator, CmpInst, CastInst, AtomicRMWInst>(instruction) &&
         !isa<BitCastInst>(instruction);
}

bool hasTypeThatTargetLacks(const Operation& operation, const Rules& rules) {
  const bool on_bits_only =
      operation.opcode() == Instruction::FNeg ||
      is_contained({Intrinsic::fabs, Intrinsic::copysign, Intrinsic::is_fpclass},
                   operation.intrinsic());
  return any_of(std::array{operation.type(), operation.resultType()}, [&](const Type* type) {
    const bool wide = type->getScalarSizeInBits() > 64;
    if (!rules.has_extended_types) return wide || type->isBFloatTy();
    return wide && type->isFloatingPointTy() && !on_bits_only;
  });
}

// Where the back ends agree. Nothing if they do not.
std::optional<Treatment> onEveryTarget(const Operation& operation, const Rules& rules) {
  if (const auto* strict = dyn_cast<ConstrainedFPIntrinsic>(&operation.instruction())) {
    if (rules.has_constrained_arithmetic && !operation.type()->isBFloatTy() &&
        is_contained(
            {Intrinsic::experimental_constrained_fadd, Intrinsic::experimental_constrained_fsub,
             Intrinsic::experimental_constrained_fmul, Intrinsic::experimental_constrained_fma},
            operation.intrinsic())) {
      return kLeave;
    }
    return canRelax(*strict) ? kExpand : kRefuse;
  }
  switch (operation.intrinsic()) {
    case Intrinsic::modf:
    case Intrinsic::sincos:
    case Intrinsic::lround:
    case Intrinsic::llround:
    case Intrinsic::lrint:
    case Intrinsic::llrint:
    case Intrinsic::fptrunc_round:
    case Intrinsic::sdiv_fix:
    case Intrinsic::sdiv_fix_sat:
    case Intrinsic::udiv_fix:
    case Intrinsic::udiv_fix_sat:
      return kExpand;
    case Intrinsic::pow:
      if (isSimplePower(operation)) return kExpand;
      break;
    case Intrinsic::powi:
      if (isa<ConstantInt>(operation.operand(1))) return kExpand;
      break;
    case Intrinsic::ldexp:
      if (!operation.type(1)->isIntegerTy(32)) return kExpand;
      break;
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat:
      if (operation.resultType()->getIntegerBitWidth() > 64) return kExpand;
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

Treatment ofApproximatePower(const Operation& operation) {
  const SimplifyQuery query(operation.instruction().getDataLayout(), &operation.instruction());
  return expandIf(!cannotBeOrderedLessThanZero(operation.operand(0), query));
}

Treatment ofIntegerPower(const Operation& operation) {
  return operation.type(1)->isIntegerTy(32) ? kLibrary : kExpand;
}

bool roundsIntegerToBfloat(const Operation& operation) {
  return isa<SIToFPInst, UIToFPInst>(operation.instruction()) &&
         operation.resultType()->isBFloatTy() && operation.type()->getIntegerBitWidth() > 24;
}

bool returnsTwoVectors(const Operation& operation) {
  const auto* pair = dyn_cast<StructType>(operation.resultType());
  return pair != nullptr && pair->getNumElements() == 2 &&
         isTriviallyScalarizable(operation.intrinsic(), nullptr) &&
         pair->getElementType(0)->isVectorTy();
}

Treatment treatmentOf(const Operation& operation, const Target& target) {
  const Rules& rules = *target.math;
  if (is_contained(rules.missing, operation.intrinsic())) return kRefuse;
  if (!computes(operation)) return kLeave;
  if (hasTypeThatTargetLacks(operation, rules)) return kRefuse;
  if (returnsTwoVectors(operation)) return kExpand;
  if (const std::optional<Treatment> agreed = onEveryTarget(operation, rules)) return *agreed;
  return rules.treatmentOf(operation, target.generation);
}

}  // namespace passmill::compiler::math
