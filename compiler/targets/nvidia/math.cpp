// What LLVM's NVPTX back end gets right, and what is done about the rest.
#include "compiler/targets/nvidia/math.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <array>

#include "compiler/llvm/math/expansions.h"
#include "compiler/llvm/math/library_calls.h"

namespace passmill::compiler::nvidia {

using namespace math;

namespace {

using namespace llvm;
using enum Treatment;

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
    case Intrinsic::powi:
      return ofIntegerPower(operation);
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

Term approximatePower(const Operation& operation, const Term& x, const Term& y) {
  return guardedPower(operation, x, y, [](const Term& base, const Term& exponent) {
    return (base.call(Intrinsic::nvvm_lg2_approx_f) * exponent).call(Intrinsic::exp2);
  });
}

std::string libdeviceSymbol(StringRef stem, const FunctionType& type) {
  return ("__nv_" + stem + (type.getReturnType()->isFloatTy() ? "f" : "")).str();
}

constexpr std::array<Intrinsic::ID, 1> kMissing = {Intrinsic::set_rounding};

}  // namespace

const Rules kMath = {
    .treatmentOf = onNvidia,
    .approximatePower = approximatePower,
    .library = {.symbolOf = libdeviceSymbol, .powi = "powi"},
    .missing = kMissing,
    .expands_pow_early = true,
};

}  // namespace passmill::compiler::nvidia
