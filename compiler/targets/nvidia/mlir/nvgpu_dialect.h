#pragma once

#include "compiler/mlir/lowering/origins.h"

namespace passmill::compiler::portable {

// Does for the nvgpu dialect what upstream's conversion leaves to others: aligns workgroup memory
// as the instructions need it, passes tensor maps as pointers, lowers products of bf16, and refuses
// what it would crash on.
LogicalResult prepareNvgpuOperations(gpu::GPUModuleOp kernels, const Origins& origins);

}  // namespace passmill::compiler::portable
