#include "compiler/mlir/arrays/kernels/shapes.h"

namespace passmill::compiler::portable::arrays {
namespace {

constexpr int64_t kElementwiseThreads = 256;

void nothingElse(Substitution& /*substitution*/) {}

// Several loads in flight for each thread, where there are no vectors to give that.
int64_t repeatsFor(const Nest& nest, Expr count) {
  constexpr int64_t kLarge = 1 << 18;
  constexpr size_t kShortBody = 48;
  const bool large = constantOf(count).value_or(kLarge) >= kLarge;
  return large && nodesOf(nest.roots()).size() <= kShortBody ? 4 : 1;
}

void writeScalars(KernelWriter& writer, const Nest& nest, Expr axis) {
  Graph& graph = writer.graph();
  const Groups single(axis, 1, nullptr);
  const int64_t repeats = repeatsFor(nest, axis->size);
  const int64_t chunk = repeats * kElementwiseThreads;
  const Expr blocks = graph.ceilDiv(axis->size, chunk);
  writer.forEachBlock(blocks, [&](Expr block) {
    const Expr first = graph.add(graph.mul(block, chunk), writer.thread());
    SmallVector<std::pair<SmallVector<Exprs>, Value>> points;
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      const auto [index, exists] =
          writer.clamp(graph.add(first, repeat * kElementwiseThreads), axis->size, chunk);
      points.emplace_back(writer.atGroup(nest.roots(), single, index, nothingElse), exists);
      writer.evaluate(points.back().first.front());
    }
    for (const auto& [point, exists] : points)
      writer.storeGroup(nest.stores, single, point, exists);
  });
  writer.launch(blocks);
}

// What the vectors leave is done one element at a time: the last few, or all of them if `assumed`
// turns out to be no multiple of the width.
void writeVectors(KernelWriter& writer, const Nest& nest, const Groups& groups, Expr assumed) {
  Graph& graph = writer.graph();
  const Expr count = groups.axis()->size;
  const int64_t chunk = groups.width() * kElementwiseThreads;
  const Expr blocks = graph.ceilDiv(count, chunk);
  Expr end = graph.mul(graph.div(count, groups.width()), groups.width());
  if (assumed != nullptr) {
    const Expr misfit = graph.min(graph.rem(assumed, groups.width()), graph.constant(1));
    end = graph.mul(count, graph.sub(graph.constant(1), misfit));
  }
  writer.forEachBlock(blocks, [&](Expr block) {
    const Expr start = graph.mul(block, chunk);
    const Expr first = graph.add(start, graph.mul(writer.thread(), groups.width()));
    const bool exact = constantOf(count).value_or(1) % chunk == 0;
    writer.when(exact ? Value() : writer.isLess(first, end), [&] {
      writer.storeGroup(nest.stores, groups,
                        writer.atGroup(nest.roots(), groups, first, nothingElse), {});
    });
    if (assumed == nullptr && groups.isMultiple(count)) return;
    const Groups single(groups.axis(), 1, nullptr);
    writer.forEach(graph.add(graph.max(start, end), writer.thread()),
                   graph.min(graph.add(start, chunk), count), graph.constant(kElementwiseThreads),
                   {}, [&](Expr index, ArrayRef<Expr>) {
                     writer.storeGroup(nest.stores, single,
                                       writer.atGroup(nest.roots(), single, index, nothingElse),
                                       {});
                     return Exprs();
                   });
  });
  writer.launch(blocks);
}

size_t countVectors(const Nest& nest, const Groups& groups) {
  return llvm::count_if(nodesOf(nest.roots()), [&](Expr node) {
    return (node->is(kLoad) && groups.isVector(*node->buffer, node->operands[0])) ||
           (node->is(kDiv) && groups.isUniform(node));
  });
}

}  // namespace

void writeElementwise(Host& host, const Nest& nest) {
  const Store& first = nest.stores.front();
  const Exprs axes = byStride(first.domain, first.indices.front());
  Substitution merge(host.graph);
  const Expr axis = mergeAxes(host.graph, axes, merge);
  const Nest line = nest.replaced(merge);

  // Broadcasts and slices have vectors only if the rows' length is a multiple of the width.
  const Groups sure =
      widestGroups(line.roots(), line.stores, axis, nullptr, host.machine.widest_vector);
  const Expr row = axes.size() > 1 && !constantOf(axes.back()->size) ? axes.back()->size : nullptr;
  const Groups hoped =
      widestGroups(line.roots(), line.stores, axis, row, host.machine.widest_vector);
  KernelWriter writer(host, nest, kElementwiseThreads);
  if (hoped.width() > sure.width() || countVectors(line, hoped) > countVectors(line, sure)) {
    writeVectors(writer, line, hoped, row);
  } else if (sure.width() > 1) {
    writeVectors(writer, line, sure, nullptr);
  } else {
    writeScalars(writer, line, axis);
  }
}

}  // namespace passmill::compiler::portable::arrays
