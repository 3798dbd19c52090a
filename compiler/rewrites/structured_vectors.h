#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Leaves the vector operations that work element by element, or only move elements.
void lowerStructuredVectors(gpu::GPUModuleOp kernels);

}  // namespace passmill::compiler::portable
