// Kernels, their modules and their launches.
#pragma once

#include "compiler/mlir/launch_limits.h"

namespace passmill::compiler::portable {

// Inlines every call of a function of one block that is private or among kernels, unless it
// recurses. MLIR's inliner would canonicalize, and would pull a public function's loops into its
// callers.
void inlineCalls(ModuleOp module);

// Nothing for the first of a function's kernels, then "_2" and so on.
std::string suffixOfKernel(unsigned number);

// A new kernel with an empty body, in a gpu.module of its own after `host`. It has the host's
// settings.
gpu::GPUFuncOp createKernel(func::FuncOp host, StringRef name, TypeRange arguments,
                            const BlockSize& block);

// Gives the kernel's first arguments, which are the host's, the host's llvm.* attributes of them.
// The kernel's type must not change afterwards.
void inheritArgumentAttributes(gpu::GPUFuncOp kernel, func::FuncOp host);

// On a global: those that have the same value of this, in any modules, are one variable.
inline constexpr StringLiteral kVariableAttribute = "passmill.variable";

// Gives each global of the module that attribute, so that it can be copied into several others.
void identifyVariables(Operation* module);

// The attributes by which a function speaks to a vendor's back end, such as nvvm.maxnreg.
SmallVector<NamedAttribute> settingsOf(Operation* function);

// Copies the functions and globals that `kernel` refers to from `source` into its module.
void importSymbols(gpu::GPUFuncOp kernel, Operation* source);

bool usesDialect(Operation* root, StringRef dialect);

// Null if the launch is of something else, such as a kernel in the llvm dialect.
gpu::GPUFuncOp kernelOf(gpu::LaunchFuncOp launch);

// 0 where the size is not a constant.
BlockSize blockOf(gpu::LaunchFuncOp launch);

// From known_block_size, or else from the kernel's launches if they agree.
std::optional<BlockSize> blockSizeOf(gpu::GPUFuncOp kernel);

// Adds a buffer that lives as long as the kernel: one for each block, or one for each thread.
Value addBuffer(gpu::GPUFuncOp kernel, gpu::AddressSpace space, ArrayRef<int64_t> shape,
                Type element);

// Nothing for global memory.
std::optional<gpu::AddressSpace> localSpaceOf(Type buffer);

}  // namespace passmill::compiler::portable
