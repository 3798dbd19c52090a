#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// Adds the module's host functions and their launches to the table. A kernel that none launches is
// a function of its own.
//
// The kernels are changed to take what the plan passes: their own arguments, each buffer as its
// address, and after them an index for each dynamic size, stride and offset, buffer by buffer.
LogicalResult planLaunches(ModuleOp module, const VendorFacts& vendor, KernelTable& table);

}  // namespace passmill::compiler::portable
