// Vectors as their scalars.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Empty for a scalar.
ArrayRef<int64_t> shapeOf(Type type);

// The positions of a vector's elements, in row-major order.
SmallVector<SmallVector<int64_t>> positionsIn(Type type);

// The elements of a vector in that order, or a scalar itself.
SmallVector<Value> scalarsOf(Builder& builder, Value value);

// The reverse.
Value join(Builder& builder, Type type, ValueRange scalars);

// The results of an elementwise operation, from one copy of it for each element.
SmallVector<Value> byElement(Builder& builder, Operation* op);

// The results of that or of an operation that moves elements, from scalars. Empty for any other.
SmallVector<Value> scalarizeResults(Builder& builder, Operation* op);

// Turns each vector.reduction that `stays` refuses into a chain, from the accumulator on.
void scalarizeReductions(Operation* root, function_ref<bool(vector::ReductionOp)> stays);

}  // namespace passmill::compiler::portable
