#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// An external function has the C ABI: a buffer is a pointer to its first element. Upstream would
// pass a descriptor, to a wrapper that nobody defines.
LogicalResult lowerExternalFunctions(gpu::GPUModuleOp kernels,
                                     function_ref<void(TypeConverter&)> number_spaces);

}  // namespace passmill::compiler::portable
