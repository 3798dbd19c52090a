#include "compiler/mlir/analysis/work.h"

namespace passmill::compiler::portable {
namespace {

double iterationsOf(Operation* op) {
  if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    const auto type = cast<ShapedType>(copy.getSource().getType());
    return static_cast<double>(type.hasStaticShape() ? type.getNumElements() : kLargeForOneThread);
  }
  if (!isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(op)) return 1;
  auto loop = cast<LoopLikeOpInterface>(op);
  const auto constants = [](const std::optional<SmallVector<OpFoldResult>>& bounds) {
    return bounds ? getConstantIntValues(*bounds) : std::nullopt;
  };
  const auto lower = constants(loop.getLoopLowerBounds());
  const auto upper = constants(loop.getLoopUpperBounds());
  const auto steps = constants(loop.getLoopSteps());
  if (!lower || !upper || !steps) return kLargeForOneThread;
  double iterations = 1;
  for (const auto [from, to, step] : llvm::zip(*lower, *upper, *steps)) {
    iterations *= std::max(0.0, static_cast<double>(to) - static_cast<double>(from)) /
                  static_cast<double>(std::max<int64_t>(step, 1));
  }
  return iterations;
}

}  // namespace

double workOf(Operation* op) {
  double most = 1;
  for (Region& region : op->getRegions()) {
    for (Operation& inner : region.getOps()) most = std::max(most, workOf(&inner));
  }
  return most * iterationsOf(op);
}

void warnIfLargeForOneThread(Operation* op) {
  if (workOf(op) >= kLargeForOneThread)
    op->emitWarning("this runs on one thread, and may have many iterations");
}

}  // namespace passmill::compiler::portable
