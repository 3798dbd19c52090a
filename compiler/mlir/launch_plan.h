#pragma once

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/dialects.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {

// Adds the module's host functions and their launches to the result. A kernel that none launches is
// a function of its own.
//
// The kernels are changed to take what the plan passes: their own arguments, each buffer as its
// address, and after them an index for each dynamic size, stride and offset, buffer by buffer.
LogicalResult planLaunches(ModuleOp module, const MlirTarget& target, v1::Result& result);

// Of a number or a vector, in memory.
unsigned bytesOf(Type type, const MlirTarget& target);

}  // namespace passmill::compiler::portable
