// Buffers as Vulkan has them: typed arrays, with atomics on integers of 32 and 64 bits only.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// On a memref.alloca: the elements that it starts with.
inline constexpr StringLiteral kInitialAttribute = "passmill.initial";

// Gives the kernel a buffer of its own for each constant table and workgroup variable that it uses.
LogicalResult localizeGlobals(gpu::GPUFuncOp kernel);

// Makes the kernel's arguments and buffers hold SPIR-V's types, in the layout of the launch plan.
// The atomics that stay are on integers: memref.atomic_rmw of the kinds that SPIR-V has, and
// memref.generic_atomic_rmw as a compare-and-swap. There must be no views.
LogicalResult conformBuffers(gpu::GPUFuncOp kernel, const DenseSet<Value>& whole_words);

// The arguments that are reached only through a view which ends at a multiple of 4 bytes. Ask
// before the views are flattened.
DenseSet<Value> argumentsOfWholeWords(Operation* root);

struct CompareAndSwap {
  Value expected;
  Value desired;
};

// Nothing if the operation does anything else.
std::optional<CompareAndSwap> matchCompareAndSwap(memref::GenericAtomicRMWOp op);

}  // namespace passmill::compiler::portable
