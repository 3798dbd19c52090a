// How large a launch may be.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

using BlockSize = std::array<int64_t, 3>;

struct LaunchLimits {
  // The most threads along each axis of a block, which also has at most kMaxBlockThreads in all.
  // Nothing if only the device knows.
  std::optional<BlockSize> block;
  // The most blocks along each axis.
  std::array<int64_t, 3> grid;
  // The most threads along one axis of the whole grid.
  std::optional<int64_t> grid_threads = std::nullopt;

  // The most blocks along an axis, if each has `threads` along it.
  [[nodiscard]] int64_t maxGridExtent(unsigned axis, int64_t threads) const;
};

inline constexpr int64_t kMaxBlockThreads = 1024;
// What passmill keeps to on every target, where it chooses the sizes. They are NVIDIA's, and for
// the grid and a block's z also the least that Vulkan promises.
inline constexpr BlockSize kPortableBlock = {1024, 1024, 64};
inline constexpr LaunchLimits kPortableLaunch = {.block = kPortableBlock,
                                                 .grid = {65535, 65535, 65535}};

// Fails, with an error at `op` that names the limit. A size that is not known is not checked.
using KnownSizes = std::array<std::optional<int64_t>, 3>;
LogicalResult checkLaunchSizes(Operation* op, const LaunchLimits& limits, const KnownSizes& grid,
                               const KnownSizes& block);

}  // namespace passmill::compiler::portable
