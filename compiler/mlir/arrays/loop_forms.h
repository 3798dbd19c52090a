// The many ways to write a loop nest, brought to one: scf.parallel and scf.for, on loads and
// stores.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// A buffer, and one of its dimensions.
using Extent = std::pair<Value, int64_t>;

// Builds an assertion, unless the two are known to be equal.
void requireSameSize(Builder& builder, Extent a, Extent b, const Twine& message);

// A reduction's loop may then be run in any order. At the top of `host`, which may be null, what
// the operations need of their operands' sizes is asserted.
LogicalResult lowerLinalg(Operation* root, Operation* host);

// For memref.copy and scf.forall without a mapping.
LogicalResult makeParallelLoops(func::FuncOp host);

// Lowers the affine dialect's loops and accesses. An outer loop that is parallel, given that
// different arguments do not overlap, becomes an scf.parallel.
LogicalResult lowerAffineLoops(func::FuncOp host);

}  // namespace passmill::compiler::portable
