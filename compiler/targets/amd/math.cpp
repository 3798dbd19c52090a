// What LLVM's AMDGPU back end gets right, and what is done about the rest.
#include "compiler/targets/amd/math.h"

#include <llvm/IR/InlineAsm.h>

#include "compiler/llvm/math/expansions.h"
#include "compiler/llvm/math/library_calls.h"

namespace passmill::compiler::amd {

using namespace math;

namespace {

using namespace llvm;
using enum Treatment;

// Whether a powi may go through the hardware's logarithm and exponential.
bool isHardwarePower(const Operation& operation) {
  return operation.mayApproximate() && !operation.type()->isDoubleTy() &&
         !isa<Constant>(operation.operand(1));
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
    case Intrinsic::powi:
      return isHardwarePower(operation) ? kOwnExpansion : ofIntegerPower(operation);
    case Intrinsic::pow:
      return approximate ? ofApproximatePower(operation) : kLibrary;
    // Where it knows that there is no NaN, the back end makes an operation that it cannot select.
    case Intrinsic::minimum:
    case Intrinsic::maximum:
      return type->isBFloatTy() ? kThroughFloat : kLeave;
    // The back end wants a uniform value in a scalar register, even if it was computed in another.
    case Intrinsic::arithmetic_fence:
      return type->is16bitFPTy() ? kThroughFloat : kOwnExpansion;
    case Intrinsic::vector_reduce_fminimum:
    case Intrinsic::vector_reduce_fmaximum:
      return expandIf(type->isBFloatTy());
    case Intrinsic::fma:
      return expandIf(!approximate && (type->isBFloatTy() || (type->isHalfTy() && generation < 8)));
    default:
      return isElementaryFunction(operation) ? kLibrary : kLeave;
  }
}

// It multiplies by the logarithm with an instruction for which 0 times anything is 0.
Term approximatePower(const Operation& operation, const Term& x, const Term& y) {
  x.builder().setFastMathFlags(operation.flags());
  return x.abs().call(Intrinsic::pow, y);
}

Term ownExpansion(IRBuilderBase& builder, const Operation& operation) {
  const Term x = operation.operand(builder, 0);
  if (operation.intrinsic() == Intrinsic::arithmetic_fence) {
    // "v" is a vector register.
    InlineAsm* nothing = InlineAsm::get(FunctionType::get(x.type(), x.type(), false), "", "=v,0",
                                        /*hasSideEffects=*/false);
    return x.with(builder.CreateCall(nothing, x.value()));
  }
  const Term count = operation.operand(builder, 1);
  const Term wide = x.to(builder.getFloatTy());
  const Term magnitude = approximatePower(operation, wide, count.to(wide.type()));
  return magnitude.unless(x.hasSign() & (count & 1).differs(0), -magnitude).to(x.type());
}

std::string ocmlSymbol(StringRef stem, const FunctionType& type) {
  return ("__ocml_" + stem + (type.getReturnType()->isFloatTy() ? "_f32" : "_f64")).str();
}

}  // namespace

const Rules kMath = {
    .treatmentOf = onAmd,
    .ownExpansion = ownExpansion,
    .approximatePower = approximatePower,
    .library = {.symbolOf = ocmlSymbol, .native_prefix = "__ocml_native_"},
};

}  // namespace passmill::compiler::amd
