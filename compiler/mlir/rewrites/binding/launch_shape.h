// How the iterations of a function's mapped loops are spread over blocks and threads.
//
// A loop that may be longer than the launch strides: block or thread i runs iterations i, i + width
// and so on. Until the loops are replaced, an id counts iterations. All loops of one id have one
// width, so the same iteration still means the same thread.
#pragma once

#include "compiler/mlir/analysis/mapped_loops.h"
#include "compiler/mlir/launch_limits.h"

namespace passmill::compiler::portable {

// Inner loops first.
SmallVector<MappedLoop> mappedLoopsIn(Operation* function);

void forEachDimension(ArrayRef<MappedLoop> loops, IdSet ids,
                      function_ref<void(const MappedLoop&, const MappedLoop::Dimension&)> visit);

struct TripCount {
  // Nothing if there is no constant bound.
  std::optional<int64_t> most;
  // Whether the loop always runs that often.
  bool exact = false;
};

struct LaunchShape {
  // By the loop's variable.
  DenseMap<Value, TripCount> trips;
  // Of the loops' iterations, which a strided loop has more of than the launch.
  Extents extents{};
  BlockSize block{};
  std::array<int64_t, 3> most_blocks{};
  // Variables of loops that have exactly one iteration for each block.
  DenseSet<Value> fills_grid;

  // The most values that the launch can give an id.
  [[nodiscard]] int64_t widthOf(Id id) const;
  // The ids in which the loop strides.
  [[nodiscard]] IdSet stridingIds(const MappedLoop& loop) const;
  // The extents, with the block's size in place of the thread loops'.
  [[nodiscard]] Extents physicalExtents() const;
};

LaunchShape chooseLaunchShape(ArrayRef<MappedLoop> loops, const LaunchLimits& limits);

}  // namespace passmill::compiler::portable
