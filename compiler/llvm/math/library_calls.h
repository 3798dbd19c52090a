// Operations as calls of ocml, libdevice or OpenCL's built-in functions.
#pragma once

#include "compiler/llvm/math/treatments.h"

namespace passmill::compiler::math {

// Whether it is a power, an exponential, a logarithm, or a trigonometric or hyperbolic function.
bool isElementaryFunction(const Operation& operation);

// For a scalar float or double. The call has the builder's fast-math flags, by which the library's
// mode is chosen.
llvm::Value* callLibrary(llvm::IRBuilderBase& builder, const Operation& operation,
                         const Target& target);

}  // namespace passmill::compiler::math
