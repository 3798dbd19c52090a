// SPIR-V's vectors have one dimension and two to four elements, of a type that it has. Here any
// other is called wide.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

bool isWide(Type type);

// Gives each call of a function whose signature was unrolled the operands and results that it has
// now.
void unrollCalls(Operation* root);

// Turns what unrolling left of wide vectors into scalars, also where loops and branches carry them.
LogicalResult scalarizeWideVectors(Operation* root);

}  // namespace passmill::compiler::portable
