#include "compiler/mlir/rewrites/numbers/float_classes.h"

#include "compiler/mlir/rewrites/numbers/small_floats.h"

namespace passmill::compiler::portable {

Number isNormal(const Number& x) {
  auto type = cast<FloatType>(x.type());
  const Number size = magnitude(
      type.isBF16() || isSmallFloat(type) ? x.to<arith::ExtFOp>(x.builder().getF32Type()) : x);
  return (size < kInfinity) &
         ~(size < std::ldexp(1, APFloat::semanticsMinExponent(type.getFloatSemantics())));
}

}  // namespace passmill::compiler::portable
