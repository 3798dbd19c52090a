#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Makes loads, stores and atomics through views go to the underlying buffer, and removes the views
// that nothing uses any more. Vulkan has no pointer arithmetic to make a view with.
void flattenViews(Operation* root);

}  // namespace passmill::compiler::portable
