#pragma once

#include "compiler/mlir/dialects.h"
#include "compiler/mlir/target.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler::portable {

// Folds the fact into a gpu.func, or into a func.func that is to become kernels. Returns whether
// that is all: an alignment, and a kernel of any other kind, are left to LLVM IR.
llvm::Expected<bool> specialize(ModuleOp module, const v1::Specialization& fact,
                                const MlirTarget& target);

}  // namespace passmill::compiler::portable
