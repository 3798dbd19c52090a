#include "compiler/mlir/analysis/plan_term.h"

#include <algorithm>

namespace passmill::compiler::portable {
namespace {

using Wide = __int128;

// The grammar cannot name a value, so each use repeats its text.
constexpr size_t kMaxBytes = size_t{64} << 10;
constexpr int64_t kQuarter = int64_t{1} << 62;

bool is(const Term& a, int64_t value) { return a.low == value && a.high == value; }

Term apply(std::string_view name, const Term& a, const Term& b, Wide low, Wide high) {
  if (a.text.empty() || b.text.empty() || a.text.size() + b.text.size() > kMaxBytes) return {};
  if (low == high) return Term::constant(static_cast<int64_t>(low));
  Term term = {.text = std::string(name) + "(" + a.text + "," + b.text + ")"};
  if (low < INT64_MIN || high > INT64_MAX) return term;
  return term.within(static_cast<int64_t>(low), static_cast<int64_t>(high));
}

Wide magnitudeOf(const Term& a) { return std::max(-Wide{a.low}, Wide{a.high}); }

Term isNegative(const Term& a) { return isBelow(a, Term::constant(0)); }

// Shifts the bits right by one, which makes any unsigned number a signed one.
Term halve(const Term& a) {
  const Term half = divide("floordiv", a, Term::constant(2));
  const Term top = mul(isNegative(a), Term::constant(kQuarter));
  return add(add(half, top), top).within(0, INT64_MAX);
}

}  // namespace

Term Term::constant(int64_t value) { return {std::to_string(value), value, value}; }

Term Term::within(int64_t least, int64_t most) const {
  if (text.empty()) return {};
  return {text, std::max(low, least), std::min(high, most)};
}

Term add(const Term& a, const Term& b) {
  if (is(a, 0) || is(b, 0)) return is(a, 0) ? b : a;
  return apply("add", a, b, Wide{a.low} + b.low, Wide{a.high} + b.high);
}

Term sub(const Term& a, const Term& b) {
  return is(b, 0) ? a : apply("sub", a, b, Wide{a.low} - b.high, Wide{a.high} - b.low);
}

Term mul(const Term& a, const Term& b, bool may_wrap) {
  if (is(a, 1) || is(b, 1)) return is(a, 1) ? b : a;
  const auto [low, high] = std::minmax(
      {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  if (may_wrap) return apply("mul", a, b, low, high);
  return apply("mul", a, b, std::max<Wide>(low, INT64_MIN), std::min<Wide>(high, INT64_MAX));
}

Term min(const Term& a, const Term& b) {
  if (a.high <= b.low || b.high <= a.low) return a.high <= b.low ? a : b;
  return apply("min", a, b, std::min(a.low, b.low), std::min(a.high, b.high));
}

Term max(const Term& a, const Term& b) {
  if (a.low >= b.high || b.low >= a.high) return a.low >= b.high ? a : b;
  return apply("max", a, b, std::max(a.low, b.low), std::max(a.high, b.high));
}

Term divide(std::string_view name, const Term& a, const Term& b) {
  if (is(b, 1)) return a;
  if (b.low < 0) return apply(name, a, b, -magnitudeOf(a), magnitudeOf(a));
  // Rounding moves a quotient by at most 1.
  const int64_t least = std::max<int64_t>(b.low, 1);
  return apply(name, a, b, a.low >= 0 ? 0 : std::max<Wide>(a.low, Wide{a.low / least} - 1),
               a.high <= 0 ? 0 : std::min<Wide>(a.high, Wide{a.high / least} + 1));
}

Term rem(const Term& a, const Term& b) {
  const Wide most = std::max<Wide>(magnitudeOf(b) - 1, 0);
  return apply("rem", a, b, a.low >= 0 ? 0 : -most, most);
}

Term mod(const Term& a, const Term& b) {
  if (a.low >= 0 && a.high < b.low) return a;
  if (a.low == a.high && b.low == b.high && b.low > 0)
    return Term::constant(static_cast<int64_t>((Wide{a.low % b.low} + b.low) % b.low));
  return apply("mod", a, b, 0, std::max<int64_t>(b.high, 1) - 1);
}

Term asSigned(const Term& a, unsigned bits) {
  if (bits == 64) return a;
  const int64_t half = int64_t{1} << (bits - 1);
  if (a.low >= -half && a.high < half) return a;
  return sub(asUnsigned(add(a, Term::constant(half)), bits), Term::constant(half));
}

Term asUnsigned(const Term& a, unsigned bits) {
  if (bits == 64) return a;
  if (bits < 63) return mod(a, Term::constant(int64_t{1} << bits));
  const Term top = mod(divide("floordiv", a, Term::constant(kQuarter)), Term::constant(2));
  return add(mod(a, Term::constant(kQuarter)), mul(top, Term::constant(kQuarter)));
}

Term divideUnsigned(const Term& a, const Term& b) {
  if (b.low < 0) {
    // A divisor in the upper half goes into any number at most once.
    return select(isNegative(b), negation(isBelowUnsigned(a, b)),
                  divideUnsigned(a, max(b, Term::constant(1))));
  }
  if (a.low >= 0 || is(b, 1)) return divide("div", a, b);
  if (b.low == b.high && b.low > 2 && (b.low & (b.low - 1)) == 0) {
    return mod(divide("floordiv", a, b), Term::constant(kQuarter / (b.low / 4)));
  }
  // Half of it divides as a signed number. What is left of the whole is less than two divisors.
  const Term two = Term::constant(2);
  const Term left = mod(halve(a), b);
  const Term more = negation(isBelow(add(left, mod(a, two)), sub(b, left)));
  return add(mul(divide("div", halve(a), b), two), more);
}

Term remUnsigned(const Term& a, const Term& b) {
  if (b.low >= 0 && (a.low >= 0 || (b.low == b.high && (b.low & (b.low - 1)) == 0)))
    return mod(a, b);
  if (b.low < 0 || b.high > kQuarter) return sub(a, mul(divideUnsigned(a, b), b));
  const Term two = Term::constant(2);
  return mod(add(mul(mod(halve(a), b), two), mod(a, two)), b);
}

Term isNonZero(const Term& a) {
  const Term sign = min(max(a, Term::constant(-1)), Term::constant(1));
  return sign.low >= 0 ? sign : mod(sign, Term::constant(2));
}

Term isBelow(const Term& a, const Term& b) {
  if (a.high < b.low) return Term::constant(1);
  if (is(b, 0)) return sub(b, max(min(a, b), Term::constant(-1)));
  // The difference may wrap, but not to 0.
  return a.low >= b.high ? Term::constant(0) : isNonZero(sub(max(a, b), a));
}

Term isBelowUnsigned(const Term& a, const Term& b) {
  return mod(add(isBelow(a, b), add(isNegative(a), isNegative(b))), Term::constant(2));
}

Term negation(const Term& condition) { return sub(Term::constant(1), condition); }

Term select(const Term& condition, const Term& a, const Term& b) {
  return add(mul(condition, a), mul(negation(condition), b))
      .within(std::min(a.low, b.low), std::max(a.high, b.high));
}

}  // namespace passmill::compiler::portable
