// Powers with an integer exponent. The operands are the base and the exponent.
#pragma once

#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {

// math.ipowi.
Number integerPower(const Numbers& x);
// math.fpowi.
Number floatPower(const Numbers& x);

}  // namespace passmill::compiler::portable
