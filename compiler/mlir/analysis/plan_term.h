// Integer arithmetic in the grammar of a launch plan, whose host computes in signed 64 bits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace passmill::compiler::portable {

// An expression, and the range of its value. A term stands for an integer of N bits if the two are
// equal modulo 2^N. Operators leave out what the ranges show to have no effect, so that the usual
// sizes stay short.
struct Term {
  // Empty if it cannot be expressed. That spreads to all that is made of it.
  std::string text;
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  static Term constant(int64_t value);
  // With what else is known of its range.
  [[nodiscard]] Term within(int64_t least, int64_t most) const;
};

// These wrap at 64 bits, unless the program promises that they do not overflow.
Term add(const Term& a, const Term& b);
Term sub(const Term& a, const Term& b);
Term mul(const Term& a, const Term& b, bool may_wrap = true);
Term min(const Term& a, const Term& b);
Term max(const Term& a, const Term& b);
// `name` is div, floordiv or ceildiv.
Term divide(std::string_view name, const Term& a, const Term& b);
Term rem(const Term& a, const Term& b);
// `b` must be positive.
Term mod(const Term& a, const Term& b);

// The value of the low bits, as a signed number.
Term asSigned(const Term& a, unsigned bits);
// The same as an unsigned one. Of 64 bits, the upper half is still negative, as the operators
// below take it.
Term asUnsigned(const Term& a, unsigned bits);

Term divideUnsigned(const Term& a, const Term& b);
Term remUnsigned(const Term& a, const Term& b);

// A condition is 1 or 0.
Term isNonZero(const Term& a);
Term isBelow(const Term& a, const Term& b);
Term isBelowUnsigned(const Term& a, const Term& b);
Term negation(const Term& condition);
Term select(const Term& condition, const Term& a, const Term& b);

}  // namespace passmill::compiler::portable
