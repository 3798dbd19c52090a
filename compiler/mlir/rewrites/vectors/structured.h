#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Marks each operation under a vector.mask. CSE would replace it by an equal one that has no mask.
void markMaskedOperations(ModuleOp module);

// Replaces vector.mask around transfers and gathers by their own masks, which their lowerings know.
void lowerMaskedAccesses(gpu::GPUModuleOp kernels);

// Leaves the vector operations that work element by element, or only move elements.
void lowerStructuredVectors(gpu::GPUModuleOp kernels);

}  // namespace passmill::compiler::portable
