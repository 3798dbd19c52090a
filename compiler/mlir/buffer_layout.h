// The numbers that a buffer's type leaves open.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

struct Unknown {
  enum class Kind : uint8_t { kSize, kStride, kOffset };
  Kind kind;
  unsigned dimension;
};

// Sizes, then strides, then the offset. The type must be strided.
SmallVector<Unknown> unknownsOf(MemRefType type);

// A view of `base` as `type`, with an index for each of that type's unknowns.
Value viewAs(Builder& builder, Value base, MemRefType type, ValueRange unknowns);

}  // namespace passmill::compiler::portable
