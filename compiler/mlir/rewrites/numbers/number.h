// Formulas on scalars, written as C++ and built as arith operations.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// A scalar value, or a literal that takes the type of the value it meets. An index has 32 bits.
// Integers compare as signed ones, and `>>` shifts zeros in. A comparison with NaN is false.
class Number {
 public:
  Number(Builder& builder, Value value) : builder_(&builder), value_(value) {}
  // NOLINTBEGIN(google-explicit-constructor): formulas mix values and literals.
  Number(double literal) : real_(literal) {}
  template <std::integral Integer>
  Number(Integer literal)
      : real_(static_cast<double>(literal)), integer_(static_cast<uint64_t>(literal)) {}
  operator Value() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] Type type() const { return value_.getType(); }
  [[nodiscard]] unsigned width() const;
  // Of a float: the bits after the leading one, and the exponent field of 1.0.
  [[nodiscard]] int fractionBits() const;
  [[nodiscard]] int bias() const;

  // `other` itself, or if it is a literal, a constant of this value's type.
  [[nodiscard]] Number like(const Number& other) const;

  // The result of an operation on this and the other arguments of its builder.
  template <class Op, class... Arguments>
  [[nodiscard]] Number apply(Arguments... arguments) const {
    return {*builder_, Op::create(*builder_, value_, arguments...)};
  }
  template <class Op>
  [[nodiscard]] Number to(Type type) const {
    return {*builder_, Op::create(*builder_, type, value_)};
  }
  // An integer at another width.
  [[nodiscard]] Number resized(unsigned width, bool is_signed = false) const;
  // A float as an integer, and back.
  [[nodiscard]] Number bits() const;
  [[nodiscard]] Number asFloat(Type type) const { return to<arith::BitcastOp>(type); }

  // The two as values of one type. At least one must be a value.
  friend std::pair<Number, Number> unify(const Number& a, const Number& b) {
    return a.value_ ? std::pair(a, a.like(b)) : std::pair(b.like(a), b);
  }

 private:
  Builder* builder_ = nullptr;
  Value value_;
  double real_ = 0;
  uint64_t integer_ = 0;
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// An operation with these flags is left to the device's own instruction.
inline constexpr arith::FastMathFlags kAsTheDeviceDoes =
    arith::FastMathFlags::nnan | arith::FastMathFlags::ninf | arith::FastMathFlags::afn;

Number operator+(const Number& a, const Number& b);
Number operator-(const Number& a, const Number& b);
Number operator-(const Number& a);
Number operator*(const Number& a, const Number& b);
// Of floats, as the device divides. Of integers, unsigned.
Number operator/(const Number& a, const Number& b);
Number operator%(const Number& a, const Number& b);
Number operator&(const Number& a, const Number& b);
Number operator|(const Number& a, const Number& b);
Number operator~(const Number& a);
Number operator<<(const Number& a, const Number& b);
Number operator>>(const Number& a, const Number& b);
Number operator<(const Number& a, const Number& b);
Number operator>(const Number& a, const Number& b);
Number equal(const Number& a, const Number& b);
Number isBelowUnsigned(const Number& a, const Number& b);
Number isNan(const Number& x);
// Also for -0.
Number hasSignBit(const Number& x);

Number select(const Number& condition, const Number& a, const Number& b);
Number lesser(const Number& a, const Number& b);
Number greater(const Number& a, const Number& b);
Number magnitude(const Number& x);
Number withSignOf(const Number& x, const Number& sign);
// The coefficients start with the constant one.
Number polynomial(const Number& x, ArrayRef<double> coefficients);

using Numbers = SmallVector<Number, 4>;

// Like `select`, but only computes `then` where the condition holds.
Numbers computeIf(const Number& condition, function_ref<Numbers()> then, const Numbers& otherwise);

// Replaces the state by `next` of it while `goes_on` holds, and returns the last.
Numbers iterate(const Numbers& state, function_ref<Number(const Numbers&)> goes_on,
                function_ref<Numbers(const Numbers&)> next);

}  // namespace passmill::compiler::portable
