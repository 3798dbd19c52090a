// How a buffer lies in memory: the size of an element, and the numbers that its type leaves open.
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

// Of a number or a vector, in memory.
unsigned bytesOf(Type type, unsigned index_bits);

// A constant array of numbers, as it lies in memory. Nothing for any other attribute, or for null.
std::optional<std::string> contentsOf(Attribute array, unsigned index_bits);

}  // namespace passmill::compiler::portable
