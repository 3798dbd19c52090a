// A subgroup reduces by a tree: at distance 1, 2, 4 and so on, each lane fetches the value of the
// lane that far above, and combines it with its own if that lane exists. Lane 0 ends up with all of
// them. So no identity is needed, and the order depends only on the width. Lanes 0 then put their
// values in workgroup memory, and every thread folds those, in order.
//
// Where only the device knows the width, as on Vulkan, the memory is sized for subgroups of 8, and
// if there are more subgroups than that allows, they take turns with it.
#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"
#include "compiler/mlir/launch_limits.h"
#include "compiler/mlir/rewrites/numbers/words.h"
#include "compiler/mlir/rewrites/reductions/combiners.h"

namespace passmill::compiler::portable {

// Every Vulkan device that has shuffles has this many lanes.
inline constexpr int64_t kLeastSubgroup = 4;
// No subgroup has more lanes than 2 to this power.
inline constexpr int64_t kMaxSubgroupSteps = 7;

// Where a thread stands in its block.
struct Place {
  Value width;
  Value lane;
  Value subgroup;
  Value subgroups;
};

class GroupReducer {
 public:
  // A width of 0 is read at run time.
  GroupReducer(gpu::GPUFuncOp kernel, const Builder& at, unsigned width, unsigned index_bits);

  Builder& builder() { return builder_; }
  Value blockExtent(Id axis);
  Place place();

  // Every lane gets the result.
  SmallVector<Value> overSubgroup(ValueRange values, const Combiner& combine);
  // Lanes that differ only in the bits from `stride` up to `stride * size` form a cluster.
  SmallVector<Value> overClusters(ValueRange values, const Combiner& combine, int64_t size,
                                  int64_t stride);
  // Whether overBlock has a barrier.
  [[nodiscard]] bool needsBarrier() const;
  // Every thread gets the result.
  SmallVector<Value> overBlock(ValueRange values, const Combiner& combine);

 private:
  Value constant(int64_t value);
  Value threadInBlock();
  [[nodiscard]] int64_t mostThreads() const;
  Value threads();
  // The last subgroup of a block may be partial.
  Value liveLanes(const Place& here);
  SmallVector<Value> shuffle(ValueRange values, Value lane, Value live);
  void storeWords(ValueRange words, Value buffer, Value slot);
  SmallVector<Value> loadWords(Value buffer, Value slot, TypeRange types);
  // A shuffle among all the threads of the block. `buffer` is made at the first use.
  SmallVector<Value> exchange(ValueRange values, Value thread, Value& buffer);
  // A butterfly. If the last cluster lacks lanes, only its first has all the values in the end.
  SmallVector<Value> acrossCluster(SmallVector<Value> values, const Combiner& combine, int64_t size,
                                   int64_t stride, Value lane, Value live,
                                   function_ref<SmallVector<Value>(ValueRange, Value)> fetch);
  SmallVector<Value> toLaneZero(ValueRange values, const Combiner& combine, const Place& here,
                                Value live);

  gpu::GPUFuncOp kernel_;
  std::optional<BlockSize> block_;
  // 0 if it is read at run time.
  int64_t width_;
  Words words_;
  Builder builder_;
};

// The results of a loop that is mapped to one dimension of threads. Thread j has iteration j, then
// the one a block further on, and so on.
SmallVector<Value> reduceLoop(scf::ParallelOp parallel, const MappedLoop::Dimension& dimension,
                              GroupReducer& reducer);

}  // namespace passmill::compiler::portable
