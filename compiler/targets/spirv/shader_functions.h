// Vulkan has no math library. Its instructions may be off by thousands of units in the last place,
// and are undefined outside a small domain. These are made of plain arithmetic.
#pragma once

#include "compiler/llvm/math/operation.h"

namespace passmill::compiler::khronos {

// For an elementary function of a float, and for the sqrt, fma or frem of a float or a double.
math::Term shaderFunction(llvm::IRBuilderBase& builder, const math::Operation& operation);

}  // namespace passmill::compiler::khronos
