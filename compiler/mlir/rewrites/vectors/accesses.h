#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Turns the loads and stores of the vector dialect into accesses of elements: masked ones, gathers,
// scatters, expansions and compressions, and the plain ones of the types that `stays` refuses.
void scalarizeVectorAccesses(Operation* root, function_ref<bool(VectorType)> stays);

}  // namespace passmill::compiler::portable
