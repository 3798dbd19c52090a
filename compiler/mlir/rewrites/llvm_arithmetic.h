#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Rewrites the operations of arith, math, index and vector that upstream's conversions for AMD and
// NVIDIA lack or get wrong. Many become LLVM's intrinsics, which compiler/math takes from there.
void prepareArithmeticForLlvm(gpu::GPUModuleOp kernels, bool amd);

}  // namespace passmill::compiler::portable
