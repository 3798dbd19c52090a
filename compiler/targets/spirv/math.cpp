// What LLVM's SPIR-V back end gets right, and what is done about the rest.
#include "compiler/targets/spirv/math.h"

#include <array>

#include "compiler/llvm/math/expansions.h"
#include "compiler/llvm/math/library_calls.h"
#include "compiler/targets/spirv/integers.h"
#include "compiler/targets/spirv/shader_functions.h"
#include "compiler/targets/spirv/wide_integers.h"

namespace passmill::compiler::khronos {

using namespace math;

namespace {

using namespace llvm;
using enum Treatment;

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
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat:
    case Intrinsic::clmul:
    case Intrinsic::convert_to_fp16:
    case Intrinsic::convert_from_fp16:
      return kExpand;
    default:
      return std::nullopt;
  }
}

Treatment onOpenCl(const Operation& operation, unsigned /*generation*/) {
  if (const std::optional<Treatment> agreed = onSpirv(operation)) return *agreed;
  // OpenCL promises an exact result of fmod, and nothing of OpFRem.
  if (operation.opcode() == Instruction::FRem)
    return operation.mayApproximate() ? kLeave : kLibrary;
  switch (operation.intrinsic()) {
    case Intrinsic::powi:
      return ofIntegerPower(operation);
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

Treatment onVulkan(const Operation& operation, unsigned /*generation*/) {
  if (const std::optional<Treatment> agreed = onSpirv(operation)) return *agreed;
  const Type* type = operation.type();
  const bool approximate = operation.mayApproximate();
  const Treatment exact = type->isHalfTy() ? kThroughFloat : kOwnExpansion;
  if (operation.opcode() == Instruction::FRem) return approximate ? kLeave : exact;
  // OpSRem is undefined for a negative operand.
  if (operation.opcode() == Instruction::SRem) return kExpand;
  switch (operation.intrinsic()) {
    case Intrinsic::copysign:
    case Intrinsic::powi:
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
      return approximate ? kLeave : kOwnExpansion;
    // Vulkan's need not be fused.
    case Intrinsic::fma:
      if (approximate || operation.flags().allowReassoc()) return kLeave;
      return type->isHalfTy() ? kExpand : kOwnExpansion;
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

Term approximatePower(const Operation& operation, const Term& x, const Term& y) {
  return guardedPower(operation, x, y, [](const Term& base, const Term& exponent) {
    return base.call(Intrinsic::pow, exponent);
  });
}

// OpenCL's built-in functions are overloaded, and so have mangled names.
std::string builtinSymbol(StringRef stem, const FunctionType& type) {
  std::string mangled = ("_Z" + Twine(stem.size()) + stem).str();
  const char real = type.getReturnType()->isFloatTy() ? 'f' : 'd';
  for (const Type* parameter : type.params()) mangled += parameter->isIntegerTy() ? 'i' : real;
  return mangled;
}

constexpr std::array<Intrinsic::ID, 2> kMissing = {Intrinsic::set_rounding,
                                                   Intrinsic::readcyclecounter};

}  // namespace

const Rules kOpenClMath = {
    .treatmentOf = onOpenCl,
    .approximatePower = approximatePower,
    .prepare = splitWideIntegers,
    .library = {.symbolOf = builtinSymbol,
                .convention = CallingConv::SPIR_FUNC,
                .is_linked = false},
    .missing = kMissing,
    .has_extended_types = false,
    .has_constrained_arithmetic = false,
};

// Vulkan has no math library.
const Rules kVulkanMath = {
    .treatmentOf = onVulkan,
    .ownExpansion = shaderFunction,
    .approximatePower = approximatePower,
    .prepare = splitWideIntegers,
    .missing = kMissing,
    .has_extended_types = false,
    .has_constrained_arithmetic = false,
};

}  // namespace passmill::compiler::khronos
