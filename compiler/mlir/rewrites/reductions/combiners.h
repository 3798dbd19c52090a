// The operations of reductions.
#pragma once

#include <functional>

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// On an scf.parallel: the identity of each of its reductions.
inline constexpr StringLiteral kIdentityAttribute = "passmill.identity";

// Builds the combination of two lists of values. It refers to the IR that it was made from.
using Combiner = std::function<SmallVector<Value>(Builder&, ValueRange, ValueRange)>;

Combiner combinerOf(gpu::AllReduceOperation kind);
// A region of two arguments.
Combiner combinerOf(Region& region);
// What computes `result` from `a`, `b` and constants.
Combiner combinerOf(Value result, Value a, Value b);
// All of the loop's reductions at once.
Combiner combinerOf(scf::ParallelOp loop);
Combiner combinerOf(scf::ReduceOp reduce);

// For lists with one more value at the end, an i1 that says whether the others mean anything.
Combiner ifPresent(Combiner combine);

// Of an operation on two numbers that is associative and commutative. Null for any other.
TypedAttr identityOf(Operation* op);

// A promise that there is no NaN, infinity or overflow is about the program's own values. It does
// not cover an identity, nor the partial results of another order.
void dropPromises(Operation* op);

// The identities of the loop's reductions, as given or as known for a single arithmetic operation.
// Empty unless each has one.
SmallVector<Value> identityOf(Builder& builder, scf::ParallelOp loop);

}  // namespace passmill::compiler::portable
