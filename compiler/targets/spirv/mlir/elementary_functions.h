// The functions of the math dialect for f32 and f64, with the special values that C gives them.
//
// GLSL's instructions are undefined outside their domains, need not handle NaN or infinity, have
// no form for f64, and for some functions promise few right digits or none. So these use only its
// square root, and for f32 its exponential, and only on ordinary operands.
#pragma once

#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {

using ElementaryFunction = Number (*)(const Numbers& operands);

// By the operation's name. Null for any other.
ElementaryFunction elementaryFunction(StringRef name);

// Whether GLSL has an instruction for the operation that suits all finite operands and results.
bool hasInstruction(StringRef name, Type type);

}  // namespace passmill::compiler::portable
