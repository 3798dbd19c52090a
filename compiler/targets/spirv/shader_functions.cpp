// Each function brings its argument near 0, and sums a Taylor series there.
#include "compiler/targets/spirv/shader_functions.h"

#include <llvm/IR/Module.h>

#include <cmath>
#include <numbers>

#include "compiler/llvm/math/expansions.h"

namespace passmill::compiler::khronos {

using namespace math;

namespace {

using namespace llvm;

constexpr double kPi = std::numbers::pi;
constexpr double kLn2 = std::numbers::ln2;

// The sum of coefficient(k) * x^k, for k below `terms`.
Term series(const Term& x, int terms, function_ref<double(int)> coefficient) {
  Term sum = x.like(coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = sum * x + coefficient(k);
  return sum;
}

double overFactorial(int n) { return n < 2 ? 1 : overFactorial(n - 1) / n; }

// sin(x) / x and cos(x) of -x^2, and sinh(x) / x of x^2.
Term oddSeries(const Term& square) {
  return series(square, 6, [](int k) { return overFactorial((2 * k) + 1); });
}
Term evenSeries(const Term& square) {
  return series(square, 6, [](int k) { return overFactorial(2 * k); });
}

// atanh(x) / x of x^2, and atan(x) / x of -x^2.
Term inverseSeries(const Term& square, int terms) {
  return series(square, terms, [](int k) { return 1.0 / ((2 * k) + 1); });
}

Term asWord(const Term& x) { return x.to(x.builder().getInt32Ty()); }

Term fractionAndExponent(const Term& x) {
  return x.with(x.builder().CreateIntrinsic(Intrinsic::frexp, {x.type(), x.builder().getInt32Ty()},
                                            {x.value()}));
}

// x, rounded to half of its bits. Products of such halves are exact.
Term upperHalf(const Term& x) {
  const unsigned dropped = (APFloat::semanticsPrecision(x.type()->getFltSemantics()) + 1) / 2;
  return ((x.bits() + APInt::getOneBitSet(x.width(), dropped - 1)) &
          APInt::getBitsSetFrom(x.width(), dropped))
      .as(x.type());
}

// quarters * pi/2 + rest, where the rest is within pi/4.
struct Angle {
  Term quarters;
  Term rest;

  [[nodiscard]] Term sine() const {
    const Term square = -(rest * rest);
    const Term near =
        (rest * oddSeries(square)).unless((quarters & 1).differs(0), evenSeries(square));
    return near.unless((quarters & 2).differs(0), -near);
  }
  [[nodiscard]] Term cosine() const { return Angle{.quarters = quarters + 1, .rest = rest}.sine(); }
};

// Payne and Hanek's reduction of |x|: its significand times those 96 bits of 2/pi that neither give
// whole turns nor vanish.
Angle reduce(const Term& x) {
  constexpr std::array<uint32_t, 8> kTwoOverPi = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                  0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  const Term bits = x.magnitudeBits();
  const Term first_bit = (bits >> 23) - 120;
  const Term first_word = first_bit >> 5;
  SmallVector<Term, 4> words;
  for (size_t offset = 0; offset < 4; ++offset) {
    Term word = bits.like(kTwoOverPi.at(offset));
    for (size_t i = 1; i <= 4; ++i)
      word = word.unless(first_word.equals(i), kTwoOverPi.at(i + offset));
    words.push_back(word);
  }
  const auto window = [&](size_t i) {
    return words[i].call(Intrinsic::fshl, words[i + 1], first_bit);
  };
  const Term significand = (bits & 0x7FFFFF) | 0x800000;
  const Term middle = window(1);
  const Term carried = highProduct(significand, window(2));
  const Term low = significand * middle + carried;
  // The low word counts as signed, so that the two do not cancel.
  const Term high = significand * window(0) + highProduct(significand, middle) +
                    asWord(low.below(carried)) + (low >> 31);
  const Term quarters = (high + (1 << 29)) >> 30;
  const Term fraction = (high - (quarters << 30)).to(x.type()) + low.to(x.type()) * 0x1p-32;
  const Term small = x.abs() < kPi / 4;
  return {.quarters = quarters.unless(small, 0),
          .rest = (fraction * (kPi * 0x1p-31)).unless(small, x.abs())};
}

Term trigonometric(Intrinsic::ID id, const Term& x) {
  const Angle angle = reduce(x);
  if (id == Intrinsic::cos) return angle.cosine().unless(~x.isFinite(), x.nan());
  const Term odd = id == Intrinsic::sin ? angle.sine() : angle.sine() / angle.cosine();
  return odd.unless(x.hasSign(), -odd).unless(~x.isFinite(), x.nan());
}

Term sineAndCosineOfHalfTurns(const Term& x) {
  // Larger floats are even.
  const Term doubled = (x.abs() * 2).unless(x.abs() > 0x1p24, 0);
  const Term quarters = doubled.call(Intrinsic::rint);
  const Angle angle{.quarters = asWord(quarters), .rest = (doubled - quarters) * (kPi / 2)};
  const auto finish = [&](const Term& y) { return y.unless(y.isZero(), 0); };
  const Term sine = finish(angle.sine());
  return sine.unless(x.hasSign(), -sine)
      .unless(~x.isFinite(), x.nan())
      .paired(finish(angle.cosine()).unless(~x.isFinite(), x.nan()));
}

// e^rest * 2^twos, for a rest within ln(2)/2.
Term scaledExponential(const Term& rest, const Term& twos) {
  return series(rest, 8, overFactorial).call(Intrinsic::ldexp, asWord(twos));
}

// base^x * 2^extra_twos.
Term exponential(const Term& x, double base, int extra_twos = 0) {
  const double step = 1 / std::log2(base);
  // Short enough for its multiples to be exact.
  const double short_step = std::round(step * 0x1p12) * 0x1p-12;
  const Term bounded = x.clamp(-160 * step, 160 * step);
  const Term twos = (bounded * (1 / step)).call(Intrinsic::rint);
  const Term rest = (bounded - twos * short_step) - twos * (step - short_step);
  return scaledExponential(rest * std::log(base), twos + extra_twos).unless(x.isNan(), x);
}

// ln|x| is twos * ln(2) + rest.
struct Logarithm {
  Term twos;
  Term rest;
};

Logarithm logarithmOf(const Term& x) {
  const Term parts = fractionAndExponent(x);
  const Term fraction = parts.field(0).abs();
  const Term low = fraction < std::numbers::sqrt2 / 2;
  const Term near_one = fraction.unless(low, fraction * 2);
  const Term ratio = (near_one - 1) / (near_one + 1);
  return {.twos = (parts.field(1) - asWord(low)).to(x.type()),
          .rest = ratio * 2 * inverseSeries(ratio * ratio, 6)};
}

Term logarithm(const Term& x, double base) {
  const auto [twos, rest] = logarithmOf(x);
  return (twos * (1 / std::log2(base)) + rest * (1 / std::log(base)))
      .unless(~x.isFinite(), x)
      .unless(x.hasSign(), x.nan())
      .unless(x.isZero(), -x.infinity());
}

Term power(const Term& x, const Term& y) {
  const auto [twos, rest] = logarithmOf(x);
  // Beyond this, the power of any float but 1 is out of range.
  const Term bounded = y.clamp(-0x1p32, 0x1p32);
  const Term high = upperHalf(bounded) * twos;
  const Term low = (bounded - upperHalf(bounded)) * twos + bounded * rest * (1 / kLn2);
  const Term whole = (high + low).clamp(-160, 160).call(Intrinsic::rint);
  const Term magnitude =
      scaledExponential(((high - whole) + low).clamp(-1, 1) * kLn2, whole)
          .unless(x.isZero() | x.isInfinite(), x.infinity().unless(x.isZero() ^ y.hasSign(), 0));
  return withSignOfPower(magnitude, x, y)
      .unless(x.isNan() | y.isNan(), x.nan())
      .unless(y.isZero() | x.bits().equals(x.like(1).bits()), 1);
}

Term arcTangent(const Term& y, const Term& x) {
  const Term steep = y.abs() > x.abs();
  const Term lesser = y.abs().unless(steep, x.abs());
  const Term greater = x.abs().unless(steep, y.abs());
  // Vulkan's division has no use for a divisor over 2^126.
  const Term scale = x.like(1).unless(greater > 0x1p100, 0.25);
  const Term slope = ((lesser * scale) / (greater * scale))
                         .unless(greater.isInfinite() | lesser.isZero(), 0)
                         .unless(lesser.isInfinite(), 1);
  const Term turned = slope > std::numbers::sqrt2 - 1;
  const Term small = slope.unless(turned, (slope - 1) / (slope + 1));
  Term angle = small * inverseSeries(-(small * small), 9);
  angle = angle.unless(turned, angle + kPi / 4);
  angle = angle.unless(steep, x.like(kPi / 2) - angle);
  angle = angle.unless(x.hasSign(), x.like(kPi) - angle);
  return angle.withSignOf(y).unless(x.isNan() | y.isNan(), x.nan());
}

Term hyperbolic(Intrinsic::ID id, const Term& x) {
  const Term half = exponential(x.abs(), std::numbers::e, -1);
  const Term other = (x.like(0.25) / half).unless(x.abs() > 16, 0);
  if (id == Intrinsic::cosh) return half + other;
  const Term sine = (half - other).unless(x.abs() < 1, x.abs() * oddSeries(x * x));
  return (id == Intrinsic::sinh ? sine : (sine / (half + other)).unless(x.abs() > 16, 1))
      .withSignOf(x);
}

// The device's own instruction, which is not lowered again.
Term approximately(Intrinsic::ID id, const Term& x, const auto&... others) {
  const IRBuilderBase::FastMathFlagGuard guard(x.builder());
  x.builder().getFastMathFlags().setApproxFunc();
  return x.call(id, others...);
}

Term squareRoot(const Term& x) {
  return approximately(Intrinsic::sqrt, x)
      .unless(~x.isFinite(), x)
      .unless(x.hasSign(), x.nan())
      .unless(x.isZero(), x);
}

// Dekker's exact product, and Boldo and Melquiond's sum, on operands scaled to be near 1.
Term fusedMultiplyAdd(const Term& a, const Term& b, const Term& c) {
  const Term a_parts = fractionAndExponent(a);
  const Term b_parts = fractionAndExponent(b);
  const Term c_parts = fractionAndExponent(c);
  const Term x = a_parts.field(0);
  const Term y = b_parts.field(0);
  const Term twos = a_parts.field(1) + b_parts.field(1);
  // An addend that is smaller still only breaks a tie, and one that is larger is the result.
  const int reach =
      (2 * static_cast<int>(APFloat::semanticsPrecision(a.type()->getFltSemantics()))) + 4;
  const Term distance = c_parts.field(1) - twos;
  const Term z = c_parts.field(0).call(Intrinsic::ldexp, distance.clamp(-reach, reach));

  const Term product = x * y;
  const Term x_high = upperHalf(x);
  const Term y_high = upperHalf(y);
  const Term x_low = x - x_high;
  const Term y_low = y - y_high;
  const Term lost = ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low;
  const Term sum = product + z;
  const Term error = errorOfSum(product, z, sum);
  const Term rest = error + lost;
  return (sum + roundedToOdd(rest, errorOfSum(error, lost, rest)))
      .call(Intrinsic::ldexp, twos)
      .unless(((distance > reach) & ~c.isZero()) | ~c.isFinite(), c)
      .unless(a.isZero() | b.isZero() | ~a.isFinite() | ~b.isFinite(), a * b + c);
}

// (significand * 2^twos) mod divisor, by long division. It is a function since it has a loop.
Function* modularShift(Module& module, Type* integer, unsigned spare_bits) {
  const std::string name =
      "passmill.modular.shift.i" + std::to_string(integer->getIntegerBitWidth());
  if (Function* known = module.getFunction(name)) return known;
  Function* function =
      Function::Create(FunctionType::get(integer, {integer, integer, integer}, false),
                       GlobalValue::InternalLinkage, name, module);
  function->setCallingConv(CallingConv::SPIR_FUNC);
  const auto block = [&] { return BasicBlock::Create(module.getContext(), "", function); };
  BasicBlock* entry = block();
  BasicBlock* loop = block();
  BasicBlock* exit = block();
  IRBuilder<> builder(entry);
  builder.CreateBr(loop);

  builder.SetInsertPoint(loop);
  PHINode* rest = builder.CreatePHI(integer, 2);
  PHINode* twos = builder.CreatePHI(integer, 2);
  const Term step = Term(builder, twos).clamp(0, spare_bits);
  Value* next = builder.CreateURem(builder.CreateShl(rest, step.value()), function->getArg(2));
  const Term left = step.with(twos) - step;
  builder.CreateCondBr((left > 0).value(), loop, exit);
  rest->addIncoming(function->getArg(0), entry);
  rest->addIncoming(next, loop);
  twos->addIncoming(function->getArg(1), entry);
  twos->addIncoming(left.value(), loop);

  builder.SetInsertPoint(exit);
  builder.CreateRet(next);
  return function;
}

Term remainderOf(const Term& x, const Term& y) {
  IRBuilderBase& builder = x.builder();
  const unsigned precision = APFloat::semanticsPrecision(x.type()->getFltSemantics());
  const Term x_parts = fractionAndExponent(x);
  const Term y_parts = fractionAndExponent(y);
  const auto significand = [&](const Term& parts) {
    const APInt leading = APInt::getOneBitSet(x.width(), precision - 1);
    return ((parts.field(0).bits() & (leading - 1)) | leading).value();
  };
  Type* integer = builder.getIntNTy(x.width());
  CallInst* rest = builder.CreateCall(
      modularShift(*builder.GetInsertBlock()->getModule(), integer, x.width() - precision),
      {significand(x_parts), (x_parts.field(1) - y_parts.field(1)).to(integer).value(),
       significand(y_parts)});
  rest->setCallingConv(CallingConv::SPIR_FUNC);
  return x.with(rest)
      .to(x.type())
      .call(Intrinsic::ldexp, y_parts.field(1) - precision)
      .withSignOf(x)
      .unless(x.magnitudeBits() < y.magnitudeBits(), x)
      .unless(~x.isFinite() | y.isZero() | y.isNan(), x.nan());
}

}  // namespace

Term shaderFunction(IRBuilderBase& builder, const Operation& operation) {
  const Term x = operation.operand(builder, 0);
  const auto cosineOfArcSine = [&] { return squareRoot((x.like(1) - x) * (x + 1)); };
  switch (const Intrinsic::ID id = operation.intrinsic()) {
    case Intrinsic::sin:
    case Intrinsic::cos:
    case Intrinsic::tan:
      return trigonometric(id, x);
    case Intrinsic::sincospi:
      return sineAndCosineOfHalfTurns(x);
    case Intrinsic::asin:
      return arcTangent(x, cosineOfArcSine());
    case Intrinsic::acos:
      return arcTangent(cosineOfArcSine(), x);
    case Intrinsic::atan:
      return arcTangent(x, x.like(1));
    case Intrinsic::atan2:
      return arcTangent(x, operation.operand(builder, 1));
    case Intrinsic::sinh:
    case Intrinsic::cosh:
    case Intrinsic::tanh:
      return hyperbolic(id, x);
    case Intrinsic::exp:
      return exponential(x, std::numbers::e);
    case Intrinsic::exp2:
      return exponential(x, 2);
    case Intrinsic::exp10:
      return exponential(x, 10);
    case Intrinsic::log:
      return logarithm(x, std::numbers::e);
    case Intrinsic::log2:
      return logarithm(x, 2);
    case Intrinsic::log10:
      return logarithm(x, 10);
    case Intrinsic::pow:
      return power(x, operation.operand(builder, 1));
    case Intrinsic::sqrt:
      return squareRoot(x);
    case Intrinsic::fma:
      return fusedMultiplyAdd(x, operation.operand(builder, 1), operation.operand(builder, 2));
    default:
      return remainderOf(x, operation.operand(builder, 1));
  }
}

}  // namespace passmill::compiler::khronos
