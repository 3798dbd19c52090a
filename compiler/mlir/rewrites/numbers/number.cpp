#include "compiler/mlir/rewrites/numbers/number.h"

#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

bool isFloat(const Number& x) { return isa<FloatType>(x.type()); }

template <class ForIntegers, class ForFloats = ForIntegers>
Number binary(const Number& a, const Number& b) {
  const auto [x, y] = unify(a, b);
  return isFloat(x) ? x.apply<ForFloats>(Value(y)) : x.apply<ForIntegers>(Value(y));
}

Number compare(const Number& a, const Number& b, arith::CmpIPredicate integers,
               arith::CmpFPredicate floats) {
  const auto [x, y] = unify(a, b);
  if (isFloat(x)) return {x.builder(), arith::CmpFOp::create(x.builder(), floats, x, y)};
  return {x.builder(), arith::CmpIOp::create(x.builder(), integers, x, y)};
}

SmallVector<Value> valuesOf(const Numbers& numbers) { return {numbers.begin(), numbers.end()}; }

Numbers numbersOf(Builder& builder, ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return Number(builder, value); });
}

}  // namespace

unsigned Number::width() const { return type().isIndex() ? 32 : type().getIntOrFloatBitWidth(); }

int Number::fractionBits() const {
  return static_cast<int>(cast<FloatType>(type()).getFPMantissaWidth()) - 1;
}

int Number::bias() const {
  return APFloat::semanticsMaxExponent(cast<FloatType>(type()).getFloatSemantics());
}

Number Number::like(const Number& other) const {
  if (other.value_) return other;
  TypedAttr constant;
  if (isFloat(*this)) {
    constant = builder_->getFloatAttr(type(), other.real_);
  } else {
    const APInt integer(64, other.integer_);
    constant = IntegerAttr::get(type(), type().isIndex() ? integer : integer.sextOrTrunc(width()));
  }
  return {*builder_, arith::ConstantOp::create(*builder_, constant)};
}

Number Number::resized(unsigned width, bool is_signed) const {
  const Type wanted = builder_->getIntegerType(width);
  if (type() == wanted) return *this;
  if (width < this->width()) return to<arith::TruncIOp>(wanted);
  return is_signed ? to<arith::ExtSIOp>(wanted) : to<arith::ExtUIOp>(wanted);
}

Number Number::bits() const { return to<arith::BitcastOp>(builder_->getIntegerType(width())); }

Number operator+(const Number& a, const Number& b) {
  return binary<arith::AddIOp, arith::AddFOp>(a, b);
}

Number operator-(const Number& a, const Number& b) {
  return binary<arith::SubIOp, arith::SubFOp>(a, b);
}

Number operator-(const Number& a) { return isFloat(a) ? a.apply<arith::NegFOp>() : 0 - a; }

Number operator*(const Number& a, const Number& b) {
  return binary<arith::MulIOp, arith::MulFOp>(a, b);
}

Number operator/(const Number& a, const Number& b) {
  const auto [x, y] = unify(a, b);
  return isFloat(x) ? x.apply<arith::DivFOp>(Value(y), kAsTheDeviceDoes)
                    : x.apply<arith::DivUIOp>(Value(y));
}

Number operator%(const Number& a, const Number& b) { return binary<arith::RemUIOp>(a, b); }
Number operator&(const Number& a, const Number& b) { return binary<arith::AndIOp>(a, b); }
Number operator|(const Number& a, const Number& b) { return binary<arith::OrIOp>(a, b); }
Number operator~(const Number& a) { return binary<arith::XOrIOp>(a, -1); }
Number operator<<(const Number& a, const Number& b) { return binary<arith::ShLIOp>(a, b); }
Number operator>>(const Number& a, const Number& b) { return binary<arith::ShRUIOp>(a, b); }

Number operator<(const Number& a, const Number& b) {
  return compare(a, b, arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT);
}

Number operator>(const Number& a, const Number& b) { return b < a; }

Number equal(const Number& a, const Number& b) {
  return compare(a, b, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}

Number isBelowUnsigned(const Number& a, const Number& b) {
  return compare(a, b, arith::CmpIPredicate::ult, arith::CmpFPredicate::OLT);
}

Number isNan(const Number& x) { return x.apply<math::IsNaNOp>(); }

Number hasSignBit(const Number& x) { return x.bits() < 0; }

Number select(const Number& condition, const Number& a, const Number& b) {
  const auto [x, y] = unify(a, b);
  return condition.apply<arith::SelectOp>(Value(x), Value(y));
}

Number lesser(const Number& a, const Number& b) { return select(a < b, a, b); }
Number greater(const Number& a, const Number& b) { return select(a > b, a, b); }

Number magnitude(const Number& x) {
  return isFloat(x) ? x.apply<math::AbsFOp>() : select(x < 0, -x, x);
}

Number withSignOf(const Number& x, const Number& sign) {
  const Number size = magnitude(sign.like(x));
  return select(hasSignBit(sign), -size, size);
}

Number polynomial(const Number& x, ArrayRef<double> coefficients) {
  Number sum = x.like(coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum.apply<math::FmaOp>(Value(x), Value(x.like(coefficient)));
  return sum;
}

Numbers computeIf(const Number& condition, function_ref<Numbers()> then, const Numbers& otherwise) {
  Builder& builder = condition.builder();
  return numbersOf(
      builder, branch(builder, condition, valuesOf(otherwise), [&] { return valuesOf(then()); }));
}

Numbers iterate(const Numbers& state, function_ref<Number(const Numbers&)> goes_on,
                function_ref<Numbers(const Numbers&)> next) {
  Builder& builder = state.front().builder();
  const SmallVector<Value> first = valuesOf(state);
  auto repeated = scf::WhileOp::create(
      builder, ValueRange(first).getTypes(), first,
      [&](OpBuilder&, Location, ValueRange now) {
        scf::ConditionOp::create(builder, goes_on(numbersOf(builder, now)), now);
      },
      [&](OpBuilder&, Location, ValueRange now) {
        scf::YieldOp::create(builder, valuesOf(next(numbersOf(builder, now))));
      });
  return numbersOf(builder, repeated.getResults());
}

}  // namespace passmill::compiler::portable
