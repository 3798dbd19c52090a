#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Whether each element of this buffer or view is one of its root's, at a known distance.
bool liesInRoot(Value view);

// By how many bytes each memref.view between the two moves its start. No layout shows that.
SmallVector<Value> shiftsOf(Value view);

// The distance from the root's start, in elements. flattenViews resolves the layout that this asks
// for.
Value distanceInRoot(Builder& builder, Value view, ValueRange indices);

// Makes loads, stores and atomics through views go to the underlying buffer, and removes the views
// that nothing uses any more. Vulkan has no pointer arithmetic to make a view with.
void flattenViews(Operation* root);

}  // namespace passmill::compiler::portable
