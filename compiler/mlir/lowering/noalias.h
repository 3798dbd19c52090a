#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// Gives llvm.noalias to a kernel's arguments where their hosts promise it, and takes it from those
// whose accesses LLVM would then move past the point where threads pass values to each other.
void settleNoalias(ModuleOp module, const VendorFacts& vendor);

}  // namespace passmill::compiler::portable
