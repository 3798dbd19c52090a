#include "compiler/targets/spirv/mlir/elementary_functions.h"

#include <llvm/ADT/StringSwitch.h>

#include <cmath>
#include <numbers>

namespace passmill::compiler::portable {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

bool isDouble(const Number& x) { return x.width() == 64; }

template <class Op>
Number onDevice(const Number& x) {
  return x.apply<Op>(kAsTheDeviceDoes);
}

// The power series with the coefficients `term(0)`, `term(1)`..., as far as each type needs it.
Number series(const Number& x, int for_f32, int for_f64, function_ref<double(int)> term) {
  return polynomial(x, llvm::map_to_vector(llvm::seq(isDouble(x) ? for_f64 : for_f32), term));
}

double inverseFactorial(int n) { return n < 2 ? 1 : inverseFactorial(n - 1) / n; }
double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

Number isPositiveAndFinite(const Number& x) { return (x > 0) & (x < kInfinity); }
Number isSubnormal(const Number& x) { return x < std::ldexp(1, 1 - x.bias()); }

Number sqrt(const Number& x) {
  return select(isPositiveAndFinite(x), onDevice<math::SqrtOp>(x), select(x < 0, kNan, x));
}

Number rsqrt(const Number& x) {
  const Number rest = select(equal(x, 0), 1 / x, select(x > 0, 0, x.like(kNan)));
  return select(isPositiveAndFinite(x), onDevice<math::RsqrtOp>(x), rest);
}

// e^x - 1 for |x| up to 1/2.
Number expm1NearZero(const Number& x) {
  return x * series(x, 8, 15, [](int n) { return inverseFactorial(n + 1); });
}

// 0 for what is too large, since that conversion would be undefined even if nothing used it.
Number asInteger(const Number& whole) {
  return select(magnitude(whole) < 0x1p30, whole, 0)
      .to<arith::FPToSIOp>(whole.builder().getI32Type());
}

// 2^whole * e^rest. The power of 2 goes on in two halves, since it may be out of range.
Number scaledExp(const Number& whole, const Number& rest) {
  const Number count = asInteger(whole);
  const Number half = count.apply<arith::ShRSIOp>(Value(count.like(1)));
  const auto power = [&](const Number& n) {
    return ((n + rest.bias()).resized(rest.width()) << rest.fractionBits()).asFloat(rest.type());
  };
  return (expm1NearZero(rest) + 1) * power(half) * power(count - half);
}

// `unit` is the x that doubles the result.
Number limitedExp(const Number& x, double unit, const Number& inside) {
  const Number overflows = x > (x.bias() + 1) * unit;
  const Number vanishes = x < -(x.bias() + x.fractionBits() + 1) * unit;
  return select(isNan(x), x, select(overflows, kInfinity, select(vanishes, 0, inside)));
}

Number exp2(const Number& x) {
  if (!isDouble(x)) return limitedExp(x, 1, onDevice<math::Exp2Op>(x));
  const Number whole = x.apply<math::RoundEvenOp>();
  return limitedExp(x, 1, scaledExp(whole, (x - whole) * ln2));
}

Number exp(const Number& x) {
  if (!isDouble(x)) return limitedExp(x, ln2, onDevice<math::ExpOp>(x));
  const Number whole = (x * log2e).apply<math::RoundEvenOp>();
  // ln 2 in two parts, of which the first multiplies exactly.
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  const Number rest = x - whole * 0x1.62e42ffp-1 + whole * 0x1.718432a1b0e26p-35;
  return limitedExp(x, ln2, scaledExp(whole, rest));
}

Number expm1(const Number& x) { return select(magnitude(x) < 0.5, expm1NearZero(x), exp(x) - 1); }

// ln(1 + x) for x from -1/2 to 1, as 2 atanh(x / (2 + x)).
Number log1pNearZero(const Number& x) {
  const Number twice = x / (x * 0.5 + 1);
  return twice * series(twice * twice * 0.25, 7, 17, [](int n) { return 1.0 / ((2 * n) + 1); });
}

// The logarithm to base 2 of a positive and finite number, as a whole number and a rest up to 1/2.
struct Logarithm {
  Number whole;
  Number rest;
};

Logarithm logarithmOf(const Number& x) {
  const Number small = isSubnormal(x);
  const Number bits = select(small, x * 0x1p60, x).bits();
  const Number shifted = bits - x.like(std::numbers::sqrt2 / 2).bits();
  const Number exponent = shifted.apply<arith::ShRSIOp>(Value(bits.like(x.fractionBits())));
  const Number significand = (bits - (exponent << x.fractionBits())).asFloat(x.type());
  const Number whole = exponent.resized(32).to<arith::SIToFPOp>(x.type());
  return {.whole = select(small, whole - 60, whole),
          .rest = log1pNearZero(significand - 1) * log2e};
}

Number limitedLog(const Number& x, const Logarithm& inside) {
  return select(isPositiveAndFinite(x), inside.whole + inside.rest,
                select(equal(x, 0), -kInfinity, select(x < 0, kNan, x)));
}

Number log2(const Number& x) { return limitedLog(x, logarithmOf(x)); }
Number log(const Number& x) { return log2(x) * ln2; }
Number log10(const Number& x) { return log2(x) * (ln2 / std::numbers::ln10); }
Number log1p(const Number& x) { return select((x > -0.5) & (x < 1), log1pNearZero(x), log(x + 1)); }

Number pow(const Number& x, const Number& y) {
  const auto isWhole = [](const Number& n) { return equal(n.apply<math::FloorOp>(), n); };
  const Number whole = isWhole(y);
  const Number base = magnitude(x);
  const Logarithm logarithm = logarithmOf(base);
  const Number exponent = y * limitedLog(base, logarithm);
  const Number nearest = exponent.apply<math::RoundEvenOp>();
  // From the parts, since `exponent` has spent its digits before the point.
  const Number rest = y * logarithm.whole - nearest + y * logarithm.rest;
  const Number size = limitedExp(exponent, 1, scaledExp(nearest, rest * ln2));
  const Number result = select(whole & ~isWhole(y * 0.5), withSignOf(size, x), size);
  const Number one = equal(y, 0) | equal(x, 1) | (equal(x, -1) & equal(magnitude(y), kInfinity));
  return select(one, 1, select(isPositiveAndFinite(-x) & ~whole, kNan, result));
}

Number cbrt(const Number& x) {
  const Number size = magnitude(x);
  const Number guess = exp2(log2(size) * (1.0 / 3));
  const Number better = guess + (size / (guess * guess) - guess) * (1.0 / 3);
  return select(isPositiveAndFinite(size), withSignOf(better, x), x);
}

// Beyond this, e^-x is nothing beside e^x.
constexpr double kOneSided = 20;

// e^x / 2, also where e^x overflows.
Number halfExp(const Number& x) {
  const Number root = exp(x * 0.5);
  return root * 0.5 * root;
}

Number sinh(const Number& x) {
  const Number size = magnitude(x);
  const Number grown = expm1(size);
  return withSignOf(select(size < kOneSided, (grown + grown / (grown + 1)) * 0.5, halfExp(size)),
                    x);
}

Number cosh(const Number& x) {
  const Number size = magnitude(x);
  const Number half = halfExp(size);
  return select(size < kOneSided, half + 0.25 / half, half);
}

Number tanh(const Number& x) {
  const Number size = magnitude(x);
  const Number grown = expm1(size * 2);
  return withSignOf(select(size > kOneSided, 1, grown / (grown + 2)), x);
}

// Beyond this, 1 is nothing beside the square.
constexpr double kHuge = 0x1p28;

Number asinh(const Number& x) {
  const Number size = magnitude(x);
  const Number square = size * size;
  const Number huge = size > kHuge;
  const Number result = log1p(select(huge, size - 1, size + square / (sqrt(square + 1) + 1)));
  return withSignOf(select(huge, result + ln2, result), x);
}

Number acosh(const Number& x) {
  const Number above = x - 1;
  const Number huge = x > kHuge;
  const Number result = log1p(select(huge, above, above + sqrt(above * (x + 1))));
  return select(x < 1, kNan, select(huge, result + ln2, result));
}

Number atanh(const Number& x) {
  const Number size = magnitude(x);
  const Number inside = log1p(size * 2 / (1 - size)) * 0.5;
  return withSignOf(select(size < 1, inside, select(equal(size, 1), kInfinity, x.like(kNan))), x);
}

Number atan2(const Number& y, const Number& x) {
  const Number rise = magnitude(y);
  const Number run = magnitude(x);
  const Number steep = rise > run;
  const Number most = select(steep, rise, run);
  const Number least = select(steep, run, rise);
  // A division is only accurate for a divisor whose reciprocal is a normal number.
  const Number scale = select(most > 0x1p100, 0.25, select(isSubnormal(most), 0x1p60, x.like(1)));
  const Number endless = select(equal(least, kInfinity), 1, x.like(0));
  const Number slope = select(isPositiveAndFinite(most), least * scale / (most * scale), endless);
  const Number upper = slope > std::numbers::sqrt2 - 1;
  const Number small = select(upper, (slope - 1) / (slope + 1), slope);
  Number angle =
      small * series(small * small, 9, 21, [](int n) { return alternating(n) / ((2 * n) + 1); });
  angle = select(upper, angle + (pi / 4), angle);
  angle = select(steep, (pi / 2) - angle, angle);
  angle = select(hasSignBit(x), pi - angle, angle);
  return select(isNan(x) | isNan(y), kNan, withSignOf(angle, y));
}

Number atan(const Number& x) { return atan2(x, x.like(1)); }
Number asin(const Number& x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
Number acos(const Number& x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

// The binary digits of 1 / 2pi, after a word of zeros.
constexpr std::array<uint64_t, 20> kTurnsPerRadian = {
    0x0000000000000000, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410,
    0x7f9458eaf7aef158, 0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf,
    0xba208d7d4baed121, 0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e,
    0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b,
    0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea};

// Payne and Hanek's reduction. x is an integer times 2^e. Of 1 / 2pi, the digits before the e-th
// only add whole turns, so three words from there on give the fraction of a turn to two words.
Numbers reduceLargeAngle(const Number& x) {
  const int width = static_cast<int>(x.width());
  const int64_t one = int64_t{1} << x.fractionBits();
  const Number bits = x.bits();
  const Number integer = (bits & (one - 1)) | one;
  const int to_first_digit = 64 - x.bias() - x.fractionBits();
  const Number first_digit = (bits >> x.fractionBits()) + to_first_digit;
  const auto word = [&](int index) {
    const uint64_t digits = kTurnsPerRadian.at(static_cast<size_t>(index * width / 64));
    return bits.like(digits >> (64 - width - (index * width % 64)));
  };
  const Number first_word = first_digit >> llvm::Log2_32(x.width());
  Numbers words = {word(0), word(1), word(2), word(3)};
  for (int index = 1; index <= ((2 * x.bias()) + to_first_digit) / width; ++index) {
    const Number here = equal(first_word, index);
    for (int next = 0; next < 4; ++next)
      words[next] = select(here, word(index + next), words[next]);
  }
  const Number skipped = first_digit & (width - 1);
  const auto product = [&](size_t index) {
    const Number digits =
        (words[index] << skipped) | (words[index + 1] >> 1 >> (width - 1 - skipped));
    auto both = arith::MulUIExtendedOp::create(x.builder(), integer, digits);
    return std::pair(Number(x.builder(), both.getLow()), Number(x.builder(), both.getHigh()));
  };
  const auto [middle_low, middle_high] = product(1);
  const Number low = middle_low + product(2).second;
  // `low` is read as signed, and so borrows from `high`.
  const Number high = product(0).first + middle_high +
                      isBelowUnsigned(low, middle_low).resized(x.width()) + (low >> (width - 1));
  const Number quarters = (high + (int64_t{1} << (width - 3))) >> (width - 2);
  const double unit = std::ldexp(1, -width);
  const Number rest = (high - (quarters << (width - 2))).to<arith::SIToFPOp>(x.type()) +
                      low.to<arith::SIToFPOp>(x.type()) * unit;
  return {quarters.resized(32), rest * (2 * pi * unit)};
}

struct SineAndCosine {
  Number sine;
  Number cosine;
};

SineAndCosine sincos(const Number& x) {
  const Number size = magnitude(x);
  const Number quarters = (size * (2 / pi)).apply<math::RoundEvenOp>();
  // pi / 2 in parts, which but for the last multiply exactly below the limit.
  constexpr std::array kForF32 = {0x1.922p0, -0x1.2aep-18, -0x1.deap-31, 0x1.184698p-44};
  constexpr std::array kForF64 = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                  0x1.b839a252049c1p-104};
  Number rest = size;
  for (const double part : isDouble(x) ? kForF64 : kForF32) rest = rest - quarters * part;
  const Numbers reduced =
      computeIf(size > (isDouble(x) ? 0x1p20 : 0x1p12), [&] { return reduceLargeAngle(size); },
                {asInteger(quarters), rest});

  const Number angle = select(size < kInfinity, reduced[1], kNan);
  const auto taylor = [square = angle * angle](int first) {
    return series(square, 5, 9,
                  [&](int n) { return alternating(n) * inverseFactorial((2 * n) + first); });
  };
  const Number sine = angle * taylor(1);
  const Number cosine = taylor(0);
  const auto turned = [&](const Number& by) {
    const Number value = select(equal(by & 1, 0), sine, cosine);
    return select(equal(by & 2, 0), value, -value);
  };
  const Number of_size = turned(reduced[0]);
  return {.sine = select(hasSignBit(x), -of_size, of_size), .cosine = turned(reduced[0] + 1)};
}

Number sin(const Number& x) { return sincos(x).sine; }
Number cos(const Number& x) { return sincos(x).cosine; }

Number tan(const Number& x) {
  const auto [sine, cosine] = sincos(x);
  return sine / cosine;
}

// For |x| up to 1.
Number erfNearZero(const Number& x) {
  return x * series(x * x, 10, 18, [](int n) {
           return 2 * std::numbers::inv_sqrtpi * alternating(n) * inverseFactorial(n) /
                  ((2 * n) + 1);
         });
}

// For x from 1 on. The polynomials in (x - 3) / (x + 3) interpolate x erfc(x) e^(x^2) at the
// Chebyshev nodes between 1 and where erfc underflows.
Number erfcOfLarge(const Number& x) {
  constexpr std::array kForF32 = {0.5370034079,   0.09530600824, -0.1465775646,  0.1398873689,
                                  -0.09557354983, 0.04630750925, -0.01338442532, 0.0008937602191};
  constexpr std::array kForF64 = {
      0.5370034535441699,     0.09530622695922787,     -0.14658304803289107,
      0.13988054760179464,    -0.09546975030662277,    0.04635026333008739,
      -0.014019825626069207,  0.0009108227159072281,   0.001242876148644467,
      -4.1254411269244857e-4, -8.46079844069292e-05,   6.898219421900478e-05,
      6.461647681686718e-06,  -1.1119389542251345e-05, -9.800484381741715e-07,
      1.9026369298426102e-06, 2.610283013639609e-07,   -3.3868507722218395e-07,
      -4.545173570297175e-08, 4.539458054915159e-08};
  const ArrayRef<double> fit = isDouble(x) ? ArrayRef<double>(kForF64) : ArrayRef<double>(kForF32);
  return select(x > 28, 0, polynomial((x - 3) / (x + 3), fit) / x * exp(-(x * x)));
}

Number erf(const Number& x) {
  const Number size = magnitude(x);
  return select(size < 1, erfNearZero(x), withSignOf(1 - erfcOfLarge(size), x));
}

Number erfc(const Number& x) {
  const Number size = magnitude(x);
  const Number tail = erfcOfLarge(size);
  return select(size < 1, 1 - erfNearZero(x), select(x < 0, 2 - tail, tail));
}

template <Number (*Function)(const Number&)>
Number unary(const Numbers& operands) {
  return Function(operands[0]);
}

template <Number (*Function)(const Number&, const Number&)>
Number binary(const Numbers& operands) {
  return Function(operands[0], operands[1]);
}

}  // namespace

ElementaryFunction elementaryFunction(StringRef name) {
  return llvm::StringSwitch<ElementaryFunction>(name)
      .Case("math.acos", unary<acos>)
      .Case("math.acosh", unary<acosh>)
      .Case("math.asin", unary<asin>)
      .Case("math.asinh", unary<asinh>)
      .Case("math.atan", unary<atan>)
      .Case("math.atan2", binary<atan2>)
      .Case("math.atanh", unary<atanh>)
      .Case("math.cbrt", unary<cbrt>)
      .Case("math.cos", unary<cos>)
      .Case("math.cosh", unary<cosh>)
      .Case("math.erf", unary<erf>)
      .Case("math.erfc", unary<erfc>)
      .Case("math.exp", unary<exp>)
      .Case("math.exp2", unary<exp2>)
      .Case("math.expm1", unary<expm1>)
      .Case("math.log", unary<log>)
      .Case("math.log10", unary<log10>)
      .Case("math.log1p", unary<log1p>)
      .Case("math.log2", unary<log2>)
      .Case("math.powf", binary<pow>)
      .Case("math.rsqrt", unary<rsqrt>)
      .Case("math.sin", unary<sin>)
      .Case("math.sinh", unary<sinh>)
      .Case("math.sqrt", unary<sqrt>)
      .Case("math.tan", unary<tan>)
      .Case("math.tanh", unary<tanh>)
      .Default(nullptr);
}

bool hasInstruction(StringRef name, Type type) {
  if (llvm::is_contained({"math.rsqrt", "math.sqrt"}, name)) return true;
  // Tanh is a quotient of exponentials, which may overflow.
  return !type.isF64() && llvm::is_contained({"math.acos", "math.asin", "math.atan", "math.cos",
                                              "math.exp", "math.exp2", "math.log", "math.log10",
                                              "math.log2", "math.sin", "math.tan"},
                                             name);
}

}  // namespace passmill::compiler::portable
