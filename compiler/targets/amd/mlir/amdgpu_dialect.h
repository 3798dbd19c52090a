#pragma once

#include "compiler/mlir/lowering/origins.h"

namespace passmill::compiler::portable {

// The chip as upstream's passes name it. They have no names for AMD's generic targets.
std::string chipsetOf(StringRef chip);

LogicalResult checkUnverifiedAmdgpu(Operation* op);

// Refuses the operations of the amdgpu dialect that upstream's conversion would crash on, or turn
// into an instruction that does something else on this chip.
LogicalResult checkAmdgpuOperations(gpu::GPUModuleOp kernels, StringRef chip,
                                    const Origins& origins);

}  // namespace passmill::compiler::portable
