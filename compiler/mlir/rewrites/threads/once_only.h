#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"

namespace passmill::compiler::portable {

bool holdsBarrier(Operation* op);
bool holdsMappedLoop(Operation* op);

// In a kernel that still has its mapped loops, puts each side effect under a guard, so that of the
// threads that the loops around it do not tell apart, only the first has it. A result that the
// others need reaches them through workgroup memory. The guards get kPinnedAttribute.
LogicalResult makeEffectsHappenOnce(gpu::GPUFuncOp kernel, const Extents& extents);

}  // namespace passmill::compiler::portable
