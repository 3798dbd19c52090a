// How addresses change along an axis, which decides what neighbouring threads should do.
//
// Here a nest is flat: each load and store has one index, its address.
#pragma once

#include "compiler/mlir/arrays/nest.h"

namespace passmill::compiler::portable::arrays {

Nest flattened(Graph& graph, const Nest& nest);

// About how far one step along the axis moves the address. The greatest number if it stays.
int64_t strideOf(Expr address, Expr axis);
// The axis with the least stride comes last.
Exprs byStride(ArrayRef<Expr> axes, Expr address);

// Returns one axis for all of these, and sets each to its share of it.
Expr mergeAxes(Graph& graph, ArrayRef<Expr> axes, Substitution& substitution);

// What values do within a group: `width` neighbouring points of an axis, from a multiple of that.
class Groups {
 public:
  // `divisible`, which may be null, is a size that is known to be a multiple of the width.
  Groups(Expr axis, int64_t width, Expr divisible)
      : axis_(axis), width_(width), divisible_(divisible) {}

  [[nodiscard]] Expr axis() const { return axis_; }
  [[nodiscard]] int64_t width() const { return width_; }

  [[nodiscard]] bool isMultiple(Expr index) const;
  // It is the same at each point of a group.
  [[nodiscard]] bool isUniform(Expr expr) const;
  // It counts up from a multiple of the width.
  [[nodiscard]] bool isConsecutive(Expr index) const;
  // Whether a group's elements can be loaded or stored as one aligned vector.
  [[nodiscard]] bool isVector(const Buffer& buffer, Expr address) const;

 private:
  Expr axis_;
  int64_t width_;
  Expr divisible_;
};

// Of a vector of the buffer's elements. 0 if they are not to be put in vectors.
uint64_t vectorAlignment(const Buffer& buffer, int64_t width);

// The widest groups along the axis, of up to `most` points, for which the largest of the stores
// and of the roots' loads are vectors. Their width is 1 if there are none.
Groups widestGroups(ArrayRef<Expr> roots, ArrayRef<Store> stores, Expr axis, Expr divisible,
                    int64_t most);

}  // namespace passmill::compiler::portable::arrays
