// Expansions of the conversions between integers and floats, and between floats.
#include "compiler/llvm/math/expansions.h"

namespace passmill::compiler::math {
namespace {

using namespace llvm;

// Out of range, the result is any number, but not poison.
Term roundToInteger(const Term& x, Intrinsic::ID rounding, Type* integer) {
  return x.with(x.builder().CreateFreeze(x.call(rounding).to(integer).value()));
}

Term saturate(const Term& x, Type* integer, bool is_signed) {
  const unsigned width = integer->getIntegerBitWidth();
  const APInt least = is_signed ? APInt::getSignedMinValue(width) : APInt::getZero(width);
  const APInt most = ~least;
  const auto bound = [&](const APInt& limit) {
    APFloat inside(x.type()->getFltSemantics());
    inside.convertFromAPInt(limit, is_signed, APFloat::rmTowardZero);
    return x.with(ConstantFP::get(x.type(), inside));
  };
  return (is_signed ? x.to(integer) : x.toUnsigned(integer))
      .unless(x < bound(least), least)
      .unless(x > bound(most), most)
      .unless(x.isNan(), 0);
}

// Converts the leading bits, with the last of them set if any of the others is.
Term fromWideInteger(const Term& x, Type* real, bool is_signed) {
  IRBuilderBase& builder = x.builder();
  const bool narrow = real->is16bitFPTy();
  const unsigned kept = narrow ? 24 : 64;
  if (x.width() <= kept) {
    Type* single = builder.getFloatTy();
    return x
        .with(builder.CreateCast(is_signed ? Instruction::SIToFP : Instruction::UIToFP, x.value(),
                                 single))
        .to(real);
  }
  const Term magnitude = is_signed ? x.unless(x < 0, -x) : x;
  const Term excess =
      x.like(x.width() - kept) - magnitude.call(Intrinsic::ctlz, x.with(builder.getFalse()));
  const Term shift = excess.unless(excess < 0, 0);
  const Term leading = magnitude >> shift;
  const Term odd = leading | (leading << shift).differs(magnitude).to(x.type());
  const Term scaled = odd.to(builder.getIntNTy(narrow ? 32 : 64))
                          .toUnsigned(narrow ? builder.getFloatTy() : real)
                          .call(Intrinsic::ldexp, shift.to(builder.getInt32Ty()));
  return (is_signed ? scaled.unless(x < 0, -scaled) : scaled).to(real);
}

Term toWideInteger(const Term& x, Type* integer) {
  IRBuilderBase& builder = x.builder();
  const Term magnitude = x.to(builder.getDoubleTy()).abs();
  const Term bits = magnitude.bits();
  const Term significand = (bits & APInt::getLowBitsSet(64, 52)) | APInt::getOneBitSet(64, 52);
  const Term whole =
      (significand.to(integer) << ((bits >> 52) - 1075).to(integer))
          .unless(magnitude < 0x1p63, magnitude.to(builder.getInt64Ty()).to(integer));
  return whole.unless(x.hasSign(), -whole);
}

// A bfloat is the upper half of a float, and a carry out of the fraction does the right thing.
Term nearestBfloat(const Term& x, Type* bfloat) {
  IRBuilderBase& builder = x.builder();
  Term single = x.to(builder.getFloatTy());
  if (x.type()->isDoubleTy()) {
    const Term error = x - single.to(x.type());
    single = roundedToOdd(
        single, single.like(1).unless(error < 0, -1).unless(error.isZero() | ~error.isFinite(), 0));
  }
  const Term bits = single.bits();
  return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
      .unless(x.isNan(), 0x7FC0)
      .to(builder.getInt16Ty())
      .as(bfloat);
}

// Rounds to nearest, and steps to the neighbour if that was the wrong way.
Term truncate(const Term& x, Type* narrow, RoundingMode mode) {
  const Term nearest = x.to(narrow);
  if (mode == RoundingMode::NearestTiesToEven) return nearest;
  const Term bits = nearest.bits();
  const Term reached = nearest.to(x.type()).abs();
  const Term too_large = reached > x.abs();
  const Term too_small = reached < x.abs();
  const Term inner = bits.unless(too_large, bits - 1);
  if (mode == RoundingMode::TowardZero) return inner.as(narrow);
  if (mode == RoundingMode::NearestTiesToAway) {
    const auto distance = [&](const Term& to) { return (to.as(narrow).to(x.type()) - x).abs(); };
    return (inner + 1)
        .unless(distance(inner) < distance(inner + 1), inner)
        .as(narrow)
        .unless(~nearest.isFinite(), nearest);
  }
  const Term away = mode == RoundingMode::TowardNegative ? x.hasSign() : ~x.hasSign();
  return bits.unless(too_large & ~away, bits - 1).unless(too_small & away, bits + 1).as(narrow);
}

}  // namespace

std::optional<Term> expandConversion(IRBuilderBase& builder, const Operation& operation) {
  const Term x = operation.operand(builder, 0);
  Type* result = operation.resultType();
  if (isa<SIToFPInst, UIToFPInst>(operation.instruction()))
    return fromWideInteger(x, result, operation.opcode() == Instruction::SIToFP);
  if (isa<FPToSIInst, FPToUIInst>(operation.instruction())) return toWideInteger(x, result);
  if (operation.opcode() == Instruction::FPTrunc) return nearestBfloat(x, result);
  switch (operation.intrinsic()) {
    case Intrinsic::lround:
    case Intrinsic::llround:
      return roundToInteger(x, Intrinsic::round, result);
    case Intrinsic::lrint:
    case Intrinsic::llrint:
      return roundToInteger(x, Intrinsic::rint, result);
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat:
      return saturate(x, result, operation.intrinsic() == Intrinsic::fptosi_sat);
    case Intrinsic::convert_to_fp16:
      return x.to(builder.getHalfTy()).bits();
    case Intrinsic::convert_from_fp16:
      return x.as(builder.getHalfTy()).to(result);
    case Intrinsic::fptrunc_round:
    case Intrinsic::experimental_constrained_fptrunc:
      return truncate(x, result, roundingOf(operation));
    default:
      return std::nullopt;
  }
}

}  // namespace passmill::compiler::math
