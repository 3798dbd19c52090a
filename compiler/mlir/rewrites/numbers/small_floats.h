// Floats of 8 bits and fewer. LLVM has only their bits.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

bool isSmallFloat(Type type);

// The result of a scalar arith.extf or arith.truncf from or to one. What is out of range becomes
// an infinity, or NaN if the type has none, or the largest number if it has neither.
Value convertSmallFloat(Builder& builder, Operation* conversion);

}  // namespace passmill::compiler::portable
