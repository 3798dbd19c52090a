#include "compiler/targets/spirv/mlir/exact_floats.h"

namespace passmill::compiler::portable {
namespace {

// A finite size is significand * 2^(exponent - bias - fractionBits).
struct Parts {
  Number exponent;
  Number significand;
};

Parts partsOf(const Number& x) {
  const Number bits = magnitude(x).bits();
  const Number exponent = greater(bits >> x.fractionBits(), 1);
  return {.exponent = exponent, .significand = bits - ((exponent - 1) << x.fractionBits())};
}

// The upper half of an f32 is a bf16, and a carry out of the fraction does the right thing.
Number nearestBf16(const Number& x) {
  const Number bits = x.bits();
  const Number rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return select(isNan(x), 0x7FC0, rounded).resized(16).asFloat(x.builder().getBF16Type());
}

}  // namespace

Number narrowed(const Number& x, FloatType type, arith::RoundingMode mode) {
  using enum arith::RoundingMode;
  if (x.type().isF32() && type.isBF16() && mode == to_nearest_even) return nearestBf16(x);
  const int fraction_bits = static_cast<int>(type.getFPMantissaWidth()) - 1;
  const int bias = APFloat::semanticsMaxExponent(type.getFloatSemantics());
  const auto [own_exponent, significand] = partsOf(x);
  const Number exponent = own_exponent + (bias - x.bias());
  const Number normal_exponent = greater(exponent, 1);
  const Number dropped =
      lesser(normal_exponent - exponent + (x.fractionBits() - fraction_bits), x.fractionBits() + 2);
  const Number kept = significand >> dropped;
  const Number rest = significand - (kept << dropped);
  const Number half = 1 << (dropped - 1);

  const Number negative = hasSignBit(x);
  Number outward = negative.like(mode != toward_zero);
  if (mode == downward || mode == upward) outward = mode == downward ? negative : ~negative;
  Number grows = outward & (rest > 0);
  if (mode == to_nearest_even) grows = rest + (kept & 1) > half;
  if (mode == to_nearest_away) grows = ~(rest < half);

  const int64_t infinity = int64_t{(2 * bias) + 1} << fraction_bits;
  Number bits = ((normal_exponent - 1) << fraction_bits) + kept + grows.resized(x.width());
  const Number endless = outward | equal(magnitude(x), kInfinity);
  bits = select(bits < infinity, bits, select(endless, infinity, bits.like(infinity - 1)));
  bits = select(isNan(x), infinity | (int64_t{1} << (fraction_bits - 1)), bits);
  bits = bits | (negative.resized(x.width()) << (type.getWidth() - 1));
  return bits.resized(type.getWidth()).asFloat(type);
}

// The digits that an f32 has no room for leave a trace in its last one.
Number asStickyF32(const Number& integer, bool is_signed) {
  const Number size = is_signed ? magnitude(integer) : integer;
  const Number excess = greater(integer.width() - 24 - size.apply<math::CountLeadingZerosOp>(), 0);
  const Number kept = size >> excess;
  const Number sticky = select(equal(kept << excess, size), kept, kept | 1) << excess;
  const Number result = sticky.to<arith::UIToFPOp>(integer.builder().getF32Type());
  return is_signed ? select(integer < 0, -result, result) : result;
}

// Long division of the significands, by as many digits at a time as an integer has to spare.
Number floatRemainder(const Number& x, const Number& y) {
  const Number defined = (magnitude(x) < kInfinity) & (magnitude(y) > 0);
  const auto divide = [&]() -> Numbers {
    const Parts dividend = partsOf(x);
    const Parts divisor = partsOf(y);
    const Number rest = iterate(
        {dividend.significand % divisor.significand, dividend.exponent - divisor.exponent},
        [](const Numbers& now) { return now[1] > 0; },
        [&](const Numbers& now) -> Numbers {
          const Number digits = lesser(now[1], x.width() - x.fractionBits() - 1);
          return {(now[0] << digits) % divisor.significand, now[1] - digits};
        })[0];
    const Number scale = (divisor.exponent << x.fractionBits()).asFloat(x.type());
    const Number size = rest.to<arith::UIToFPOp>(x.type()) * std::ldexp(1, -x.fractionBits());
    return {withSignOf(size * scale, x)};
  };
  return computeIf(defined & ~(magnitude(x) < magnitude(y)), divide, {select(defined, x, kNan)})[0];
}

}  // namespace passmill::compiler::portable
