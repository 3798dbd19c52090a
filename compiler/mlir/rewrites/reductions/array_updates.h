// Atomic operations as reductions into an array.
#pragma once

#include "compiler/mlir/rewrites/reductions/combiners.h"

namespace passmill::compiler::portable {

// element = combine(element, operand)
struct ArrayUpdate {
  Operation* op;
  Value array;
  Value operand;
  Combiner combine;

  [[nodiscard]] MemRefType type() const { return cast<MemRefType>(array.getType()); }
};

// Nothing, unless operands may be combined with each other before they meet the element. That is so
// if the combiner is provably commutative: a parallel loop has a meaning only if the order of its
// updates does not matter, and the two together make it associative. What a region computes
// without the element moves before the operation.
std::optional<ArrayUpdate> matchArrayUpdate(Operation* atomic);

}  // namespace passmill::compiler::portable
