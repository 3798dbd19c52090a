// The analyses know scf and memref, and affine's arithmetic.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Lowers affine's loops, branches and accesses. A sum with a division or a remainder in it gets a
// value for each term, so that its linear terms are still seen.
LogicalResult makeAffinePlain(Operation* function);

}  // namespace passmill::compiler::portable
