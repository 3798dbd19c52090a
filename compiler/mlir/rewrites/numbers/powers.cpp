#include "compiler/mlir/rewrites/numbers/powers.h"

namespace passmill::compiler::portable {
namespace {

// base^|exponent|, by squaring.
Number repeatedProduct(const Number& base, const Number& exponent) {
  if (APInt known; matchPattern(Value(exponent), m_ConstantInt(&known))) {
    std::optional<Number> product;
    const APInt count = known.abs();
    for (unsigned bit = count.getActiveBits(); bit-- > 0;) {
      if (product) product = *product * *product;
      if (count[bit]) product = product ? *product * base : base;
    }
    return product ? *product : base.like(1);
  }
  return iterate(
      {base.like(1), base, magnitude(exponent)},
      [](const Numbers& now) { return ~equal(now[2], 0); },
      [](const Numbers& now) -> Numbers {
        return {select(equal(now[2] & 1, 0), now[0], now[0] * now[1]), now[1] * now[1],
                now[2] >> 1};
      })[0];
}

}  // namespace

Number integerPower(const Numbers& x) {
  if (x[0].width() == 1) return x[0] | ~x[1];
  return select((x[1] < 0) & ~equal(magnitude(x[0]), 1), 0, repeatedProduct(x[0], x[1]));
}

Number floatPower(const Numbers& x) {
  const Number product = repeatedProduct(x[0], x[1]);
  return select(x[1] < 0, product.like(1).apply<arith::DivFOp>(Value(product)), product);
}

}  // namespace passmill::compiler::portable
