#include "compiler/llvm/math/treatments.h"

#include <llvm/Analysis/SimplifyQuery.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/TargetParser.h>

#include "compiler/llvm/math/expansions.h"
#include "compiler/llvm/math/library_calls.h"
#include "compiler/targets/spirv/integers.h"

namespace passmill::compiler::math {
namespace {

using namespace llvm;
using enum Treatment;
using enum Target::Family;

Treatment expandIf(bool condition) { return condition ? kExpand : kLeave; }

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

bool hasTypeThatTargetLacks(const Operation& operation, const Target& target) {
  const bool on_bits_only =
      operation.opcode() == Instruction::FNeg ||
      is_contained({Intrinsic::fabs, Intrinsic::copysign, Intrinsic::is_fpclass},
                   operation.intrinsic());
  return any_of(std::array{operation.type(), operation.resultType()}, [&](const Type* type) {
    const bool wide = type->getScalarSizeInBits() > 64;
    if (target.isSpirv()) return wide || type->isBFloatTy();
    return wide && type->isFloatingPointTy() && !on_bits_only;
  });
}

// An approximate power is exp2(y * log2(x)), which is not even near for a negative x.
Treatment ofApproximatePower(const Operation& operation) {
  const SimplifyQuery query(operation.instruction().getDataLayout(), &operation.instruction());
  return expandIf(!cannotBeOrderedLessThanZero(operation.operand(0), query));
}

// Where the back ends agree. Nothing if they do not.
std::optional<Treatment> onEveryTarget(const Operation& operation, const Target& target) {
  if (const auto* strict = dyn_cast<ConstrainedFPIntrinsic>(&operation.instruction())) {
    // ocml's own, between two changes of the rounding mode.
    if (!target.isSpirv() && !operation.type()->isBFloatTy() &&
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
      return isa<ConstantInt>(operation.operand(1)) || !operation.type(1)->isIntegerTy(32) ||
                     target.family == kVulkan || isHardwarePower(operation)
                 ? kExpand
                 : kLibrary;
    case Intrinsic::ldexp:
      if (!operation.type(1)->isIntegerTy(32)) return kExpand;
      break;
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat:
      return expandIf(target.isSpirv() || operation.resultType()->getIntegerBitWidth() > 64);
    default:
      break;
  }
  return std::nullopt;
}

// The back ends go through float, and so round twice.
bool roundsIntegerToBfloat(const Operation& operation) {
  return isa<SIToFPInst, UIToFPInst>(operation.instruction()) &&
         operation.resultType()->isBFloatTy() && operation.type()->getIntegerBitWidth() > 24;
}

// gfx7 has no 16-bit floats, and its back end drops the last bits of a bfloat without rounding.
std::optional<Treatment> withoutBfloatRounding(const Operation& operation) {
  const Instruction& instruction = operation.instruction();
  if (!operation.resultType()->isBFloatTy()) return std::nullopt;
  if (isa<CastInst>(instruction) || operation.intrinsic() == Intrinsic::fma) return kExpand;
  const bool rounds =
      isa<BinaryOperator>(instruction) || isElementaryFunction(operation) ||
      is_contained({Intrinsic::sqrt, Intrinsic::fmuladd, Intrinsic::ldexp}, operation.intrinsic());
  return rounds ? std::optional(kThroughFloat) : std::nullopt;
}

Treatment onAmd(const Operation& operation, unsigned generation) {
  const Type* type = operation.type();
  const bool approximate = operation.mayApproximate() && !type->isDoubleTy();
  if (const auto old = generation < 8 ? withoutBfloatRounding(operation) : std::nullopt)
    return *old;
  if (operation.opcode() == Instruction::FRem) return type->isBFloatTy() ? kThroughFloat : kLeave;
  switch (operation.intrinsic()) {
    case Intrinsic::not_intrinsic:
      return expandIf(roundsIntegerToBfloat(operation));
    case Intrinsic::sin:
    case Intrinsic::cos:
      return approximate ? kLeave : kLibrary;
    // ocml's functions of float are these very intrinsics.
    case Intrinsic::exp:
    case Intrinsic::exp2:
    case Intrinsic::exp10:
    case Intrinsic::log:
    case Intrinsic::log2:
    case Intrinsic::log10:
      return type->isDoubleTy() ? kLibrary : kLeave;
    case Intrinsic::pow:
      return approximate ? ofApproximatePower(operation) : kLibrary;
    // Where it knows that there is no NaN, the back end makes an operation that it cannot select.
    case Intrinsic::minimum:
    case Intrinsic::maximum:
      return type->isBFloatTy() ? kThroughFloat : kLeave;
    // The back end wants a uniform value in a scalar register, even if it was computed in another.
    case Intrinsic::arithmetic_fence:
      return type->is16bitFPTy() ? kThroughFloat : kExpand;
    case Intrinsic::vector_reduce_fminimum:
    case Intrinsic::vector_reduce_fmaximum:
      return expandIf(type->isBFloatTy());
    case Intrinsic::fma:
      return expandIf(!approximate && (type->isBFloatTy() || (type->isHalfTy() && generation < 8)));
    default:
      return isElementaryFunction(operation) ? kLibrary : kLeave;
  }
}

Treatment onNvidia(const Operation& operation, unsigned generation) {
  const Type* type = operation.type();
  const bool approximate = operation.mayApproximate() && !type->isDoubleTy();
  switch (operation.opcode()) {
    case Instruction::FRem:
      return operation.mayApproximate() ? kLeave : kLibrary;
    case Instruction::SIToFP:
    case Instruction::UIToFP:
      return expandIf(type->getIntegerBitWidth() > 64 ||
                      (generation < 90 && roundsIntegerToBfloat(operation)));
    case Instruction::FPToSI:
    case Instruction::FPToUI:
      return expandIf(operation.resultType()->getIntegerBitWidth() > 64);
    default:
      break;
  }
  switch (operation.intrinsic()) {
    case Intrinsic::sin:
    case Intrinsic::cos:
      return approximate ? kLeave : kLibrary;
    case Intrinsic::pow:
      if (!approximate) return kLibrary;
      return type->isFloatTy() ? kExpand : kThroughFloat;
    case Intrinsic::tanh:
      return approximate && type->isFloatTy() && generation >= 75 ? kLeave : kLibrary;
    // libdevice's exp2f is the same instruction. The one for bfloat flushes subnormal results.
    case Intrinsic::exp2:
      if (type->isDoubleTy()) return kLibrary;
      return type->isBFloatTy() && !approximate ? kThroughFloat : kLeave;
    // The back end's ldexp of a half cannot scale down by more than 2^20.
    case Intrinsic::ldexp:
    case Intrinsic::frexp:
    case Intrinsic::canonicalize:
      return type->is16bitFPTy() ? kThroughFloat : kLeave;
    case Intrinsic::fma:
      return expandIf(!approximate && type->isBFloatTy() && generation < 80);
    default:
      return isElementaryFunction(operation) ? kLibrary : kLeave;
  }
}

// SPIR-V has no such vector, and LLVM's own expansion needs a power of two.
bool reducesOddVector(const Operation& operation) {
  const auto* call = dyn_cast<IntrinsicInst>(&operation.instruction());
  const auto* vector = dyn_cast<FixedVectorType>(operation.operand(0)->getType());
  return call != nullptr && vector != nullptr && vector->getNumElements() > 4 &&
         !isPowerOf2_32(vector->getNumElements()) &&
         call->getCalledFunction()->getName().starts_with("llvm.vector.reduce.");
}

// Where OpenCL and Vulkan agree. Nothing if they do not.
std::optional<Treatment> onSpirv(const Operation& operation) {
  if (reducesOddVector(operation)) return kExpand;
  const FastMathFlags flags = operation.flags();
  switch (operation.intrinsic()) {
    // SPIR-V's minimum ignores a NaN, and may take either zero.
    case Intrinsic::minnum:
    case Intrinsic::maxnum:
    case Intrinsic::vector_reduce_fmin:
    case Intrinsic::vector_reduce_fmax:
      return expandIf(!flags.noSignedZeros());
    case Intrinsic::minimum:
    case Intrinsic::maximum:
    case Intrinsic::vector_reduce_fminimum:
    case Intrinsic::vector_reduce_fmaximum:
      return expandIf(!flags.noSignedZeros() || !flags.noNaNs());
    case Intrinsic::abs:
    case Intrinsic::smin:
    case Intrinsic::smax:
    case Intrinsic::umin:
    case Intrinsic::umax:
    case Intrinsic::scmp:
    case Intrinsic::ucmp:
    case Intrinsic::ctpop:
    case Intrinsic::ctlz:
    case Intrinsic::cttz:
    case Intrinsic::bswap:
    case Intrinsic::sadd_sat:
    case Intrinsic::uadd_sat:
    case Intrinsic::ssub_sat:
    case Intrinsic::usub_sat:
    case Intrinsic::vector_reduce_add:
    case Intrinsic::vector_reduce_mul:
    case Intrinsic::vector_reduce_and:
    case Intrinsic::vector_reduce_or:
    case Intrinsic::vector_reduce_xor:
    case Intrinsic::vector_reduce_smin:
    case Intrinsic::vector_reduce_smax:
    case Intrinsic::vector_reduce_umin:
    case Intrinsic::vector_reduce_umax:
      // Only plain instructions are widened.
      if (!isSpirvInteger(*operation.type()) || !isSpirvInteger(*operation.resultType()))
        return kExpand;
      return std::nullopt;
    case Intrinsic::frexp:
      return operation.type()->isHalfTy() ? kThroughFloat : kExpand;
    // The back end shifts by the whole width when the amount is 0.
    case Intrinsic::fshl:
    case Intrinsic::fshr:
    // It takes any negative product for an overflow, and PoCL cannot load the other three.
    case Intrinsic::smul_with_overflow:
    case Intrinsic::umul_with_overflow:
    case Intrinsic::uadd_with_overflow:
    case Intrinsic::usub_with_overflow:
    // It has none of these.
    case Intrinsic::minimumnum:
    case Intrinsic::maximumnum:
    case Intrinsic::canonicalize:
    case Intrinsic::sadd_with_overflow:
    case Intrinsic::ssub_with_overflow:
    case Intrinsic::sshl_sat:
    case Intrinsic::ushl_sat:
    case Intrinsic::smul_fix:
    case Intrinsic::umul_fix:
    case Intrinsic::smul_fix_sat:
    case Intrinsic::umul_fix_sat:
    case Intrinsic::clmul:
    case Intrinsic::convert_to_fp16:
    case Intrinsic::convert_from_fp16:
      return kExpand;
    default:
      return std::nullopt;
  }
}

Treatment onOpenCl(const Operation& operation) {
  // OpenCL promises an exact result of fmod, and nothing of OpFRem.
  if (operation.opcode() == Instruction::FRem)
    return operation.mayApproximate() ? kLeave : kLibrary;
  switch (operation.intrinsic()) {
    case Intrinsic::exp10:
    case Intrinsic::ldexp:
    case Intrinsic::sincospi:
      return kLibrary;
    case Intrinsic::bitreverse:
      return kExpand;
    default:
      return kLeave;
  }
}

Treatment onVulkan(const Operation& operation) {
  const Type* type = operation.type();
  const bool approximate = operation.mayApproximate();
  const Treatment exact = type->isHalfTy() ? kThroughFloat : kShaderFunction;
  if (operation.opcode() == Instruction::FRem) return approximate ? kLeave : exact;
  // OpSRem is undefined for a negative operand.
  if (operation.opcode() == Instruction::SRem) return kExpand;
  switch (operation.intrinsic()) {
    case Intrinsic::copysign:
    case Intrinsic::ctlz:
    case Intrinsic::cttz:
    case Intrinsic::sadd_sat:
    case Intrinsic::uadd_sat:
    case Intrinsic::ssub_sat:
    case Intrinsic::usub_sat:
    // Vulkan's may take a tie either way.
    case Intrinsic::round:
      return kExpand;
    case Intrinsic::ctpop:
    case Intrinsic::bitreverse:
      return expandIf(!type->isIntegerTy(32));
    case Intrinsic::ldexp:
      return type->isHalfTy() ? kThroughFloat : kExpand;
    case Intrinsic::sqrt:
      return approximate ? kLeave : kShaderFunction;
    // Vulkan's need not be fused.
    case Intrinsic::fma:
      if (approximate || operation.flags().allowReassoc()) return kLeave;
      return type->isHalfTy() ? kExpand : kShaderFunction;
    default:
      break;
  }
  if (!isElementaryFunction(operation)) return kLeave;
  if (type->isDoubleTy()) return kRefuse;
  if (!approximate || is_contained({Intrinsic::exp10, Intrinsic::sincospi}, operation.intrinsic()))
    return exact;
  // The back end multiplies by a constant that it writes as a float.
  if (operation.intrinsic() == Intrinsic::log10 && type->isHalfTy()) return kThroughFloat;
  return operation.intrinsic() == Intrinsic::pow ? ofApproximatePower(operation) : kLeave;
}

Target::Family familyOf(const Triple& triple) {
  if (triple.isAMDGCN()) return kAmd;
  if (triple.isNVPTX()) return kNvidia;
  return triple.isVulkanOS() ? kVulkan : kOpenCl;
}

}  // namespace

Target::Target(const Triple& triple, StringRef name) : family(familyOf(triple)) {
  if (family == kAmd) generation = AMDGPU::getIsaVersion(name.split(':').first).Major;
  if (name.consume_front("sm_")) name.consumeInteger(10, generation);
}

bool returnsTwoVectors(const Operation& operation) {
  const auto* pair = dyn_cast<StructType>(operation.resultType());
  return pair != nullptr && pair->getNumElements() == 2 &&
         isTriviallyScalarizable(operation.intrinsic(), nullptr) &&
         pair->getElementType(0)->isVectorTy();
}

Treatment treatmentOf(const Operation& operation, const Target& target) {
  if ((operation.intrinsic() == Intrinsic::set_rounding && target.family != kAmd) ||
      (operation.intrinsic() == Intrinsic::readcyclecounter && target.isSpirv())) {
    return kRefuse;
  }
  if (!computes(operation)) return kLeave;
  if (hasTypeThatTargetLacks(operation, target)) return kRefuse;
  if (returnsTwoVectors(operation)) return kExpand;
  if (const std::optional<Treatment> agreed = onEveryTarget(operation, target)) return *agreed;
  if (target.family == kAmd) return onAmd(operation, target.generation);
  if (target.family == kNvidia) return onNvidia(operation, target.generation);
  if (const std::optional<Treatment> agreed = onSpirv(operation)) return *agreed;
  return target.family == kOpenCl ? onOpenCl(operation) : onVulkan(operation);
}

}  // namespace passmill::compiler::math
