#include "compiler/mlir/rewrites/numbers/small_floats.h"

#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {
namespace {

// The facts of a type, and its special values as bits.
struct Format {
  explicit Format(Type type)
      : semantics(cast<FloatType>(type).getFloatSemantics()),
        fraction_bits(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
        least_exponent(APFloat::semanticsMinExponent(semantics)),
        has_zero(APFloat::semanticsHasZero(semantics)),
        sign(APFloat::semanticsHasSignedRepr(semantics) ? 1U << (type.getIntOrFloatBitWidth() - 1)
                                                        : 0),
        largest(bitsOf(APFloat::getLargest(semantics))),
        nan(APFloat::semanticsHasNaN(semantics) ? bitsOf(APFloat::getQNaN(semantics)) : largest),
        overflow(APFloat::semanticsHasInf(semantics) ? largest + 1 : nan) {}

  static uint64_t bitsOf(const APFloat& value) { return value.bitcastToAPInt().getZExtValue(); }

  // Those named FNUZ have NaN in its place.
  [[nodiscard]] bool hasNegativeZero() const { return nan != sign; }

  const llvm::fltSemantics& semantics;
  int fraction_bits;
  int least_exponent;
  bool has_zero;
  uint64_t sign;
  uint64_t largest;
  uint64_t nan;
  uint64_t overflow;
};

// Of an i32 in the range of normal numbers.
Number twoTo(const Number& exponent, const Number& like) {
  return ((exponent + like.bias()).resized(like.width()) << like.fractionBits())
      .asFloat(like.type());
}

Number asF32(const Number& x) {
  const Format format(x.type());
  const Type single = x.builder().getF32Type();
  const Number bits = x.bits().resized(32);
  const Number size = bits & (format.sign - 1);
  const Number field = size >> format.fraction_bits;
  const Number normal = ((size << (23 - format.fraction_bits)) +
                         ((format.least_exponent + (format.has_zero ? 126 : 127)) << 23))
                            .asFloat(single);
  const double unit = std::ldexp(1, format.least_exponent - format.fraction_bits);
  const Number subnormal = format.has_zero ? size.to<arith::UIToFPOp>(single) * unit : unit;
  Number result = select(equal(field, 0), subnormal, normal);
  result = select(size > format.largest, kNan, result);
  if (APFloat::semanticsHasInf(format.semantics))
    result = select(equal(size, format.overflow), kInfinity, result);
  if (!format.hasNegativeZero()) result = select(equal(bits, format.nan), kNan, result);
  return select(equal(bits, size), result, -result);
}

// Of an f32 or an f64: counts the units in the last place that it has in the small type.
Number narrowedTo(Type type, const Number& x, arith::RoundingMode mode) {
  using enum arith::RoundingMode;
  const Format format(type);
  const Number size = magnitude(x);
  const Number negative = hasSignBit(x);
  const Number own_exponent = (size.bits() >> x.fractionBits()).resized(32) - x.bias();
  const Number exponent = lesser(greater(own_exponent, format.least_exponent), 127);
  // In two steps, since 2^-127 is no normal f32.
  const Number units = size * twoTo(format.fraction_bits + 1 - greater(exponent, -126), x) *
                       select(exponent < -126, 1, x.like(0.5));

  Number outward = negative.like(mode != toward_zero);
  if (mode == downward || mode == upward) outward = mode == downward ? negative : ~negative;
  Number whole = select(outward, units.apply<math::CeilOp>(), units.apply<math::FloorOp>());
  if (mode == to_nearest_even) whole = units.apply<math::RoundEvenOp>();
  if (mode == to_nearest_away) whole = units.apply<math::RoundOp>();

  const Number count = lesser(whole, 256).to<arith::FPToUIOp>(x.builder().getI32Type());
  Number bits = ((exponent - format.least_exponent) << format.fraction_bits) + count;
  if (!format.has_zero) bits = greater(bits - 1, 0);
  const Number endless = outward | equal(size, kInfinity);
  bits = select(bits > format.largest, select(endless, format.overflow, bits.like(format.largest)),
                bits);
  const Number has_sign = format.hasNegativeZero() ? negative : negative & ~equal(bits, 0);
  bits = select(isNan(x), format.nan, select(has_sign, bits | format.sign, bits));
  return bits.resized(type.getIntOrFloatBitWidth()).asFloat(type);
}

}  // namespace

bool isSmallFloat(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8; }

Value convertSmallFloat(Builder& builder, Operation* conversion) {
  Number x(builder, conversion->getOperand(0));
  if (isSmallFloat(x.type())) x = asF32(x);
  if (x.width() < 32) x = x.to<arith::ExtFOp>(builder.getF32Type());
  const Type type = conversion->getResult(0).getType();
  if (isSmallFloat(type)) {
    auto truncation = dyn_cast<arith::TruncFOp>(conversion);
    const auto mode = truncation ? truncation.getRoundingmode() : std::nullopt;
    return narrowedTo(type, x, mode.value_or(arith::RoundingMode::to_nearest_even));
  }
  if (type.isF32()) return x;
  return type.getIntOrFloatBitWidth() < 32 ? x.to<arith::TruncFOp>(type)
                                           : x.to<arith::ExtFOp>(type);
}

}  // namespace passmill::compiler::portable
