#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler {
struct MlirTarget;
}  // namespace passmill::compiler

namespace passmill::compiler::portable {

// Lowers gpu.shuffle, gpu.rotate and gpu.subgroup_broadcast of any type, a word at a time. Upstream
// has only some types, takes AMD's width for a power of two, and gets NVIDIA's "up" wrong.
void lowerLaneExchanges(gpu::GPUModuleOp kernels, const MlirTarget& target);

}  // namespace passmill::compiler::portable
