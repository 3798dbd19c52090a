// How a host passes a kernel's arguments on Vulkan.
#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/llvm/kernel_table.h"
#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

bool isAtomicInstruction(Operation* op);

// What the conversion to SPIR-V forgets of a kernel's arguments. Empty if the input was SPIR-V.
struct DeclaredArguments {
  SmallVector<Type> types;
  // The positions of those that have llvm.noalias.
  DenseSet<unsigned> noalias;
  // For each twin (vector_buffers.h), the position of its buffer. The twins follow the others.
  SmallVector<unsigned> twins;
};

// Turns an entry point's arguments into variables: buffers into bindings of set 0, in order, and
// all else into one block of push constants. Lists them in `kernel`. Those that it leaves out for
// lack of room also go from the table's launches.
LogicalResult lowerInterface(spirv::FuncOp entry, const DeclaredArguments& declared,
                             v1::Kernel& kernel, KernelTable& table);

}  // namespace passmill::compiler::portable
