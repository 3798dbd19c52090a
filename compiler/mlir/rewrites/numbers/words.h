#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Numbers and vectors of them as 32-bit words. Narrow ones share a word.
class Words {
 public:
  explicit Words(unsigned index_bits) : index_bits_(index_bits) {}

  static bool canHold(Type type);

  SmallVector<Value> pack(Builder& builder, ValueRange values) const;
  SmallVector<Value> unpack(Builder& builder, ValueRange words, TypeRange types) const;

 private:
  [[nodiscard]] unsigned bitsOf(Type scalar) const;

  unsigned index_bits_;
};

}  // namespace passmill::compiler::portable
