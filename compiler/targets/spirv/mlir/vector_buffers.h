// Vulkan cannot cast a pointer, so only an array of vectors can be read a vector at a time. A
// buffer of scalars gets a twin for that: another variable on its binding, which sees it as
// vectors.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Makes the vector loads and stores whose alignment allows it go to twins of the kernel's buffers,
// which become its last arguments. Returns for each twin the position of its buffer.
SmallVector<unsigned> addVectorTwins(gpu::GPUFuncOp kernel);

}  // namespace passmill::compiler::portable
