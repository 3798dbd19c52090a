// Operations on floats that have one right result, computed on their bits.
#pragma once

#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {

// An f32 or an f64 as a narrower type with infinities.
Number narrowed(const Number& x, FloatType type, arith::RoundingMode mode);

// An integer of 32 or 64 bits as an f32 that rounds to any narrower type as the integer would.
Number asStickyF32(const Number& integer, bool is_signed);

// C's fmod, of f32 or f64.
Number floatRemainder(const Number& x, const Number& y);

}  // namespace passmill::compiler::portable
