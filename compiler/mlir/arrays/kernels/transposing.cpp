#include "compiler/mlir/arrays/kernels/shapes.h"
#include "compiler/mlir/arrays/kernels/tiles.h"
#include "compiler/mlir/buffer_layout.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable::arrays {
namespace {

constexpr int64_t kSide = 32;
// One more than a side, so that a column is spread over the banks.
constexpr int64_t kPitch = kSide + 1;
constexpr int64_t kTransposingThreads = 256;
// Every Vulkan device has this much workgroup memory.
constexpr int64_t kTileBytes = 16384;

struct Crossing {
  // The stores run along one, and the loads along the other.
  Expr along = nullptr;
  Expr across = nullptr;
  Exprs loads;
};

Crossing findCrossing(const Nest& nest, ArrayRef<Expr> axes, unsigned index_bits) {
  const auto isLong = [](Expr axis) { return estimateOf(axis->size) >= kSide / 2; };
  Crossing crossing;
  if (axes.size() < 2 || !isLong(axes.back())) return crossing;
  crossing.along = axes.back();
  int64_t bytes = 0;
  for (const Expr load : unconditionalNodesOf(nest.roots())) {
    if (!load->is(kLoad) || !load->uses(crossing.along) || load->operands[0]->loads) continue;
    const Expr own = byStride(axes, load->operands[0]).back();
    if (strideOf(load->operands[0], own) != 1 || !isLong(own) ||
        strideOf(load->operands[0], crossing.along) < kSide / 2 ||
        (crossing.across != nullptr && own != crossing.across)) {
      continue;
    }
    bytes += kSide * kPitch * bytesOf(load->type, index_bits);
    if (bytes > kTileBytes) break;
    crossing.across = own;
    crossing.loads.push_back(load);
  }
  return crossing;
}

}  // namespace

bool writeTransposing(Host& host, const Nest& nest) {
  Graph& graph = host.graph;
  const Store& first = nest.stores.front();
  const Exprs axes = byStride(first.domain, first.indices.front());
  const Crossing crossing = findCrossing(nest, axes, host.machine.index_bits);
  if (crossing.loads.empty()) return false;

  const Exprs others = without(axes, {crossing.across, crossing.along});
  Exprs tiles = sizesOf(others);
  for (const Expr axis : {crossing.across, crossing.along})
    tiles.push_back(graph.ceilDiv(axis->size, kSide));
  KernelWriter writer(host, nest, kTransposingThreads);
  const auto slot = [&](Expr along, Expr across) {
    return graph.add(graph.mul(along, kPitch), across);
  };
  writer.forEachBlock(graph.product(tiles), [&](Expr block) {
    Exprs tile = graph.delinearize(block, tiles);
    const Span along = {crossing.along, graph.mul(tile.pop_back_val(), kSide), kSide};
    const Span across = {crossing.across, graph.mul(tile.pop_back_val(), kSide), kSide};
    SmallVector<Value> shared;
    for (const Expr load : crossing.loads) {
      stageTile(writer, Substitution(graph).set(others, tile)(load), along, across,
                shared.emplace_back(writer.addShared(load->type, kSide * kPitch)), slot);
    }
    writer.barrier();
    const Expr x = graph.rem(writer.thread(), kSide);
    const KernelWriter::Place column = along.at(writer, x);
    const Groups single(crossing.along, 1, nullptr);
    for (int64_t down = 0; down < kSide; down += kTransposingThreads / kSide) {
      const Expr y = graph.add(graph.div(writer.thread(), kSide), down);
      const KernelWriter::Place row = across.at(writer, y);
      const auto points =
          writer.atGroup(nest.roots(), single, column.index, [&](Substitution& point) {
            point.set(others, tile).set(crossing.across, row.index);
            for (const auto [load, buffer] : llvm::zip(crossing.loads, shared))
              point.set(load, writer.loadShared(buffer, slot(x, y)));
          });
      writer.storeGroup(nest.stores, single, points,
                        both(writer.builder(), row.exists, column.exists));
    }
    writer.barrierIfRepeated();
  });
  writer.launch(graph.product(tiles));
  return true;
}

}  // namespace passmill::compiler::portable::arrays
