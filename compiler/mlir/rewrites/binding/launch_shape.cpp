#include "compiler/mlir/rewrites/binding/launch_shape.h"

#include "compiler/mlir/analysis/index_forms.h"

namespace passmill::compiler::portable {
namespace {

// For thread loops that stride.
constexpr int64_t kUsualBlockThreads = 256;
constexpr int64_t kDynamic = ShapedType::kDynamic;

// Sets the extents that have a constant bound.
void countIterations(ArrayRef<MappedLoop> loops, LaunchShape& shape) {
  // An inner loop's bound may depend on an outer one's variable, so knowledge spreads inwards.
  shape.extents.fill(kDynamic);
  for (Extents before{}; before != shape.extents;) {
    IndexForms forms(before = shape.extents);
    shape.extents.fill(1);
    forEachDimension(loops, IdSet().set(),
                     [&](const MappedLoop&, const MappedLoop::Dimension& dimension) {
                       const auto [most, exact] = forms.tripCount(dimension);
                       shape.trips[dimension.variable] = {most, exact};
                       int64_t& extent = shape.extents.at(dimension.id);
                       extent = most && extent != kDynamic ? std::max(extent, *most) : kDynamic;
                     });
  }
}

void chooseBlock(ArrayRef<MappedLoop> loops, LaunchShape& shape) {
  BlockSize& block = shape.block;
  block.fill(1);
  forEachDimension(
      loops, kThreadIds, [&](const MappedLoop&, const MappedLoop::Dimension& dimension) {
        int64_t& width = block.at(dimension.id - kThreadX);
        width =
            std::clamp(shape.trips[dimension.variable].most.value_or(1), width, int64_t{1} << 20);
      });
  block[2] = std::min(block[2], kPortableBlock[2]);
  const auto threads = [&] { return block[0] * block[1] * block[2]; };
  const int64_t most = threads() > kMaxBlockThreads ? kUsualBlockThreads : kMaxBlockThreads;
  while (threads() > most) {
    // Neighbours in x usually use neighbouring elements, so that is cut last.
    int64_t& width = block.at(block[2] > 1 ? 2 : static_cast<size_t>(block[1] > 1));
    width = static_cast<int64_t>(llvm::PowerOf2Ceil(width) / 2);
  }
  for (int round = 0; round < 8; ++round) {
    for (Id axis = 0; axis < kThreadX; ++axis) {
      if (shape.extents.at(kThreadX + axis) == kDynamic && 2 * threads() <= kUsualBlockThreads &&
          2 * block.at(axis) <= kPortableBlock.at(axis)) {
        block.at(axis) *= 2;
      }
    }
  }
}

}  // namespace

SmallVector<MappedLoop> mappedLoopsIn(Operation* function) {
  SmallVector<MappedLoop> loops;
  function->walk([&](Operation* op) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) loops.push_back(*loop);
  });
  return loops;
}

void forEachDimension(ArrayRef<MappedLoop> loops, IdSet ids,
                      function_ref<void(const MappedLoop&, const MappedLoop::Dimension&)> visit) {
  for (const MappedLoop& loop : loops) {
    for (const MappedLoop::Dimension& dimension : loop.dimensions) {
      if (ids[dimension.id]) visit(loop, dimension);
    }
  }
}

int64_t LaunchShape::widthOf(Id id) const {
  return id < kThreadX ? most_blocks.at(id) : block.at(id - kThreadX);
}

IdSet LaunchShape::stridingIds(const MappedLoop& loop) const {
  IdSet ids;
  for (const MappedLoop::Dimension& dimension : loop.dimensions) {
    ids[dimension.id] =
        trips.lookup(dimension.variable).most.value_or(INT64_MAX) > widthOf(dimension.id);
  }
  return ids;
}

Extents LaunchShape::physicalExtents() const {
  Extents physical = extents;
  llvm::copy(block, &physical[kThreadX]);
  return physical;
}

LaunchShape chooseLaunchShape(ArrayRef<MappedLoop> loops, const LaunchLimits& limits) {
  LaunchShape shape;
  countIterations(loops, shape);
  chooseBlock(loops, shape);
  for (Id id = 0; id < kThreadX; ++id)
    shape.most_blocks.at(id) =
        (id == 0 ? limits : kPortableLaunch).maxGridExtent(id, shape.block.at(id));
  return shape;
}

}  // namespace passmill::compiler::portable
