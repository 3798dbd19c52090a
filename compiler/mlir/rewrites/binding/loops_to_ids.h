#pragma once

#include "compiler/mlir/rewrites/binding/launch_shape.h"

namespace passmill::compiler::portable {

// Replaces each mapped loop by its body, at the iteration that the id names. A loop that may be
// shorter than the launch gets a guard, and one that may be longer becomes a loop that strides.
void replaceLoopsByIds(gpu::GPUFuncOp kernel, const LaunchShape& shape);

}  // namespace passmill::compiler::portable
