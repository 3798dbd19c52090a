// Kernels, their modules and their launches.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

using BlockSize = std::array<int64_t, 3>;

// Inlines every call of a function of one block that is private or among kernels, unless it
// recurses. MLIR's inliner would canonicalize, and would pull a public function's loops into its
// callers.
void inlineCalls(ModuleOp module);

// A new kernel with an empty body, in a gpu.module of its own after `host`.
gpu::GPUFuncOp createKernel(func::FuncOp host, StringRef name, TypeRange arguments,
                            const BlockSize& block);

// Copies the functions and globals that `kernel` refers to from `source` into its module.
void importSymbols(gpu::GPUFuncOp kernel, Operation* source);

// Null if the launch is of something else, such as a kernel in the llvm dialect.
gpu::GPUFuncOp kernelOf(gpu::LaunchFuncOp launch);

// 0 where the size is not a constant.
BlockSize blockOf(gpu::LaunchFuncOp launch);

// From known_block_size, or else from the kernel's launches if they agree.
std::optional<BlockSize> blockSizeOf(gpu::GPUFuncOp kernel);

// Adds a buffer that lives as long as the kernel: one for each block, or one for each thread.
Value addBuffer(gpu::GPUFuncOp kernel, gpu::AddressSpace space, ArrayRef<int64_t> shape,
                Type element);

// Replaces a static allocation in `kernel` by such a buffer, and returns that.
Value hoistAllocation(gpu::GPUFuncOp kernel, Operation* allocation, gpu::AddressSpace space);

// Nothing for global memory.
std::optional<gpu::AddressSpace> localSpaceOf(Type buffer);

}  // namespace passmill::compiler::portable
