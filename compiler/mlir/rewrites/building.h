// Small pieces of IR that several passes build.
#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"

namespace passmill::compiler::portable {

Value indexConstant(Builder& builder, int64_t value);

// An integer of any type, or a constant, as an index.
Value asIndex(Builder& builder, OpFoldResult value);

Value readId(Builder& builder, Id id);

Value isLess(Builder& builder, Value a, Value b);
Value isZero(Builder& builder, Value index);

// The conjunction. Either may be null, for true.
Value both(Builder& builder, Value a, Value b);

// Whether all these ids are 0. Null if there are none.
Value idsAreZero(Builder& builder, IdSet ids);

// How often the loop runs in this dimension. It is unsigned, and 0 if the bounds are crossed.
Value tripCountOf(Builder& builder, OpFoldResult lower, OpFoldResult upper, OpFoldResult step);

// lower + iteration * step, of the type of the loop's variable.
Value variableAt(Builder& builder, const MappedLoop::Dimension& dimension, Value iteration);

// `then` if the condition holds, and `otherwise` if not. `then` builds inside the branch.
SmallVector<Value> branch(Builder& builder, Value condition, ValueRange otherwise,
                          function_ref<SmallVector<Value>()> then);

// scf.for from `lower` to `upper`. `body` gets the variable and the carried values.
SmallVector<Value> loop(Builder& builder, Value lower, Value upper, Value step, ValueRange carried,
                        function_ref<SmallVector<Value>(Value, ValueRange)> body);

// Copies the block's operations to the insertion point. Returns what its terminator yields.
SmallVector<Value> inlineCopy(Builder& builder, Block& block, ValueRange arguments);

// Copies to the insertion point the operations that compute `value`, down to what `copies` maps.
Value copyComputation(OpBuilder& builder, Value value, IRMapping& copies);

// Moves consecutive operations under a condition. A number that is used after them is 0 where it
// fails, and anything else is poison.
scf::IfOp guard(ArrayRef<Operation*> ops, Value condition);

}  // namespace passmill::compiler::portable
