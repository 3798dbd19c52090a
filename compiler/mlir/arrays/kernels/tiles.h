// Passing a tile of values through workgroup memory.
#pragma once

#include "compiler/mlir/arrays/kernels/writer.h"

namespace passmill::compiler::portable::arrays {

// `length` points of an axis, from a multiple of that.
struct Span {
  Expr axis;
  Expr start;
  int64_t length;

  // The one that is `offset` from the start.
  [[nodiscard]] KernelWriter::Place at(KernelWriter& writer, Expr offset) const {
    return writer.clamp(writer.graph().add(start, offset), axis->size, length);
  }
};

// The block's threads compute `value` at each point of a × b, and put it in `shared`, at the slot
// for its two offsets. Neighbouring threads load from neighbouring addresses. The tile's size is a
// multiple of the block's, and the value depends on no other axis.
void stageTile(KernelWriter& writer, Expr value, const Span& a, const Span& b, Value shared,
               function_ref<Expr(Expr, Expr)> slot);

// Of the loads in the roots, one that depends on the most axes. Null if there is none.
Expr largestLoad(ArrayRef<Expr> roots);

}  // namespace passmill::compiler::portable::arrays
