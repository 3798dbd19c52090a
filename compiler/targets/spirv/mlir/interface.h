// How a host passes a kernel's arguments on Vulkan.
#pragma once

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>

#include "compiler/llvm/kernel_table.h"
#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

bool isAtomicInstruction(Operation* op);

// Turns an entry point's arguments into variables: buffers into bindings of set 0, in order, and
// all else into one block of push constants. Lists them in `kernel`. Those that it leaves out for
// lack of room also go from the table's launches. `declared` has the types that the input gave
// them, or is empty.
LogicalResult lowerInterface(spirv::FuncOp entry, TypeRange declared, v1::Kernel& kernel,
                             KernelTable& table);

}  // namespace passmill::compiler::portable
