#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Rewrites arith, math and index into those of their operations that upstream converts to SPIR-V
// with the meaning that MLIR gives them. Afterwards, values of the types of emulated_types.h are
// only moved, cast and combined bit by bit.
void expandArithmetic(Operation* root);

// Fails, with an error, where an index constant does not fit 32 bits as its user reads them.
LogicalResult checkIndexConstants(Operation* root);

}  // namespace passmill::compiler::portable
