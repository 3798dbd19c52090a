// SPIR-V's vectors have one dimension and at most four elements.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// The elements of a vector in row-major order, or a scalar itself.
SmallVector<Value> scalarsOf(Builder& builder, Value value);

// Gives each call of a function whose signature was unrolled the operands and results that it has
// now.
void unrollCalls(Operation* root);

// Turns what unrolling left of wider vectors into scalars, also where loops and branches carry
// them.
LogicalResult scalarizeWideVectors(Operation* root);

// Turns vector.load and vector.store into accesses of elements, since Vulkan cannot cast pointers.
void scalarizeVectorAccesses(Operation* root);

}  // namespace passmill::compiler::portable
