#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Turns the branches between blocks in gpu.modules into scf's loops and conditions.
LogicalResult liftBranches(ModuleOp module);

// Leaves scf.for, scf.while and scf.if as the only operations with regions inside a function.
void conformControlFlow(Operation* root);

// Upstream's pattern leaves the results of a loop that does not run undefined.
void guardEmptyLoops(Operation* root);

}  // namespace passmill::compiler::portable
