#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Makes shuffles and reductions in a subgroup work on scalars of at least 32 bits, since narrower
// ones need a feature that a module cannot declare. Minima and maxima get MLIR's special values.
// Rotations and broadcasts become shuffles.
void conformSubgroupOperations(Operation* root);

}  // namespace passmill::compiler::portable
