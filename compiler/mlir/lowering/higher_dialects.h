#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// MLIR's verifier, after refusing the operations of the vendors' higher dialects that it would
// crash on.
LogicalResult verifyWithHigherDialects(ModuleOp module);

// Refuses the uses of the vendors' higher dialects that no chip of this vendor can have. `target`
// is for the message.
LogicalResult checkHigherDialects(gpu::GPUModuleOp kernels, const VendorDialect& own,
                                  StringRef target);

// Whatever memory space its own type names. A local buffer may have been cast to none.
bool isInGlobalMemory(Value buffer);

}  // namespace passmill::compiler::portable
