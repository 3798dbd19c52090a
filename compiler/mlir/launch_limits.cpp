#include "compiler/mlir/launch_limits.h"

namespace passmill::compiler::portable {
namespace {

StringRef axisName(unsigned axis) { return StringRef("xyz").substr(axis, 1); }

LogicalResult checkBlock(Operation* op, const LaunchLimits& limits, const KnownSizes& block) {
  int64_t threads = 1;
  for (unsigned axis = 0; axis < block.size(); ++axis) {
    const int64_t extent = block.at(axis).value_or(1);
    if (extent < 1)
      return op->emitOpError("has a block whose ") << axisName(axis) << " is less than 1";
    if (!limits.block) continue;
    const int64_t most = limits.block->at(axis);
    if (extent > most) {
      return op->emitOpError("has a block of ")
             << extent << " threads in " << axisName(axis) << ", and the limit is " << most;
    }
    threads *= extent;
  }
  if (threads <= kMaxBlockThreads) return success();
  return op->emitOpError("has a block of ")
         << threads << " threads, and the limit is " << kMaxBlockThreads;
}

}  // namespace

int64_t LaunchLimits::maxGridExtent(unsigned axis, int64_t threads) const {
  return grid_threads ? std::min(grid.at(axis), *grid_threads / threads) : grid.at(axis);
}

LogicalResult checkLaunchSizes(Operation* op, const LaunchLimits& limits, const KnownSizes& grid,
                               const KnownSizes& block) {
  if (failed(checkBlock(op, limits, block))) return failure();
  for (unsigned axis = 0; axis < grid.size(); ++axis) {
    const int64_t extent = grid.at(axis).value_or(0);
    const int64_t most = limits.maxGridExtent(axis, block.at(axis).value_or(1));
    if (extent >= 0 && extent <= most) continue;
    InFlightDiagnostic error = op->emitOpError("has a grid of ")
                               << extent << " blocks in " << axisName(axis) << ", and the limit is "
                               << most;
    if (limits.grid_threads)
      error << ", as there can be " << *limits.grid_threads << " threads in one dimension";
    return error;
  }
  return success();
}

}  // namespace passmill::compiler::portable
