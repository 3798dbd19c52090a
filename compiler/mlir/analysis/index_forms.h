// What an index is, as a linear function of a thread's ids and of other values, and its range.
// Index arithmetic is taken not to overflow.
#pragma once

#include <llvm/ADT/MapVector.h>

#include <map>

#include "compiler/mlir/analysis/mapped_loops.h"

namespace passmill::compiler::portable {

// Both ends are included. An end of kUnbounded, or of minus that, is none.
struct Range {
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;

  [[nodiscard]] Range operator+(const Range& other) const;
  [[nodiscard]] Range operator*(int64_t factor) const;
  [[nodiscard]] int64_t magnitude() const { return std::max(std::abs(low), std::abs(high)); }
};

struct LinearForm {
  int64_t constant = 0;
  std::array<int64_t, kIdCount> ids{};
  // Values that are not linear in others, with their factors. None of those is 0.
  llvm::SmallMapVector<Value, int64_t, 4> atoms;

  LinearForm& add(const LinearForm& other, int64_t factor = 1);
  [[nodiscard]] std::optional<int64_t> asConstant() const;
};

// It remembers its answers, so the IR that it was asked about must not change while it lives.
class IndexForms {
 public:
  // Ids count the iterations of mapped loops, of which a thread may come to run several.
  explicit IndexForms(const Extents& extents) : extents_(extents) {}
  // Ids count a kernel's blocks and threads. A mapped loop that may be longer has no id.
  static IndexForms ofThreads(const Extents& extents);

  [[nodiscard]] const Extents& extents() const { return extents_; }

  // The variable of a mapped loop is its lower bound plus its id times its step. Values that are
  // computed in the same way from the same operands are the same atom.
  LinearForm formOf(OpFoldResult index);
  Range rangeOf(const LinearForm& form);
  // The most that the loop can run in this dimension, and whether it always does.
  std::pair<std::optional<int64_t>, bool> tripCount(const MappedLoop::Dimension& dimension);

  // The ids on which a value depends, if it depends on nothing else but the function's arguments.
  std::optional<IdSet> idsOf(Value value);

 private:
  // The loop dimension whose variable this is, if that follows from an id.
  std::optional<MappedLoop::Dimension> dimensionOf(Value value);
  LinearForm computeForm(Value value);
  std::optional<LinearForm> formOf(AffineExpr expression, AffineMap map, ValueRange operands);
  Value representative(Value value);
  Range rangeOfAtom(Value atom);
  Range rangeOfVariable(BlockArgument argument);
  Range computeRange(Value atom);
  Range rangeOf(AffineExpr expression, AffineMap map, ValueRange operands);
  // The values of which `atom` is the least, if it is a minimum.
  SmallVector<LinearForm> minimumOf(Value atom);
  std::optional<IdSet> computeIds(Value value);

  Extents extents_;
  bool of_threads_ = false;
  DenseMap<Value, LinearForm> forms_;
  DenseMap<Value, Range> ranges_;
  DenseMap<Value, std::optional<IdSet>> ids_;
  DenseMap<Value, Value> representatives_;
  std::map<std::vector<const void*>, Value> by_structure_;
};

// Those of a kernel's block, where it is known.
Extents extentsOf(gpu::GPUFuncOp kernel);

// The id that a gpu.block_id or gpu.thread_id reads.
std::optional<Id> idReadBy(Operation* op);

}  // namespace passmill::compiler::portable
