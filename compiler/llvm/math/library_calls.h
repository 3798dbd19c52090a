// Operations as calls of a vendor's math library.
#pragma once

#include "compiler/llvm/math/treatments.h"

namespace passmill::compiler::math {

// Whether it is a power, an exponential, a logarithm, or a trigonometric or hyperbolic function.
bool isElementaryFunction(const Operation& operation);

// For a scalar float or double. The call has the builder's fast-math flags, by which the library's
// mode is chosen.
llvm::Value* callLibrary(llvm::IRBuilderBase& builder, const Operation& operation,
                         const MathLibrary& library);

}  // namespace passmill::compiler::math
