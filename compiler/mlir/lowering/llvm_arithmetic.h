#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Where the functions of a vendor's math library differ from MLIR's operations.
struct MathLibraryFlaws {
  // The operations whose function of f16 is coarse, or loses -0. They are computed in f32.
  ArrayRef<StringLiteral> coarse_in_f16 = {};
  // expm1 and log1p give +0 for -0.
  bool loses_negative_zero = false;
  // The approximate power is NaN for a negative base.
  bool fast_power_needs_positive_base = false;
};

// Rewrites the operations of arith, math, index and vector that upstream's conversions to LLVM lack
// or get wrong. Many become LLVM's intrinsics, which compiler/llvm/math takes from there.
void prepareArithmeticForLlvm(gpu::GPUModuleOp kernels, const MathLibraryFlaws& flaws);

}  // namespace passmill::compiler::portable
