// Tests of a float's class whose answer would change if it were only widened first.
#pragma once

#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {

Number isNormal(const Number& x);

}  // namespace passmill::compiler::portable
