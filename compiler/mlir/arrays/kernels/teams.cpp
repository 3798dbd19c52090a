#include "compiler/mlir/arrays/kernels/teams.h"

#include <bit>

#include "compiler/mlir/arrays/kernels/shapes.h"
#include "compiler/mlir/arrays/kernels/tiles.h"
#include "compiler/mlir/rewrites/reductions/group_reducer.h"

namespace passmill::compiler::portable::arrays {
namespace {

constexpr int64_t kUsualThreads = 256;
// Of a row, for one thread.
constexpr int64_t kUsualElements = 16;

int64_t powerOfTwoFor(int64_t total, int64_t each) {
  const int64_t needed = std::clamp<int64_t>(llvm::divideCeilSigned(total, each), 1, 1 << 20);
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(needed));
}

Team forColumns(int64_t columns, int64_t length, bool ordered) {
  constexpr int64_t kShort = 32;
  constexpr int64_t kEnoughThreads = 1 << 16;
  constexpr int64_t kSideBySide = 32;
  const int64_t count = ordered || length <= kShort || columns >= kEnoughThreads
                            ? kUsualThreads
                            : std::clamp<int64_t>(powerOfTwoFor(columns, 1), 8, kSideBySide);
  return {.size = kUsualThreads / count, .count = count, .contiguous = false};
}

}  // namespace

Rows Rows::of(Graph& graph, const Nest& nest, Expr part) {
  const Exprs outer = nest.outerAxes();
  Rows rows = {.outer = {},
               .address = nest.stores.front().indices.front(),
               .length = graph.constant(1),
               .run = graph.constant(1),
               .contiguous = false,
               .ordered = false};
  Exprs inner;
  const auto consider = [&](Expr address, ArrayRef<Expr> axes) {
    if (axes.empty()) return;
    const auto weight = [&](Expr length, Expr place) {
      return std::pair(estimateOf(length), place->free.size());
    };
    if (!inner.empty() && weight(graph.countOf(axes), address) <= weight(rows.length, rows.address))
      return;
    inner.assign(axes);
    rows.address = address;
    rows.length = graph.countOf(axes);
    rows.run = byStride(axes, address).back()->size;
  };
  for (const Expr fold : nest.all(kFold)) {
    const Expr load = largestLoad(fold->updates());
    consider(load != nullptr ? load->operands.front() : fold->axes.back(), fold->axes);
    rows.ordered |= !Reduction::match(graph, fold);
  }
  for (const Store& store : nest.stores)
    consider(store.indices.front(), without(without(store.domain, outer), part));

  rows.outer = byStride(outer, rows.address);
  const auto least = [&](ArrayRef<Expr> axes) {
    return axes.empty() ? INT64_MAX : strideOf(rows.address, byStride(axes, rows.address).back());
  };
  // Windows that overlap or are tiny, as in pooling, are better off with a thread each.
  rows.contiguous = outer.empty() || (least(inner) < least(outer) && least(outer) > 2);
  if (part != nullptr) rows.outer.insert(rows.outer.begin(), part);
  return rows;
}

Team Team::choose(Graph& graph, const Rows& rows, int64_t length, int64_t width,
                  const Machine& machine) {
  if (!rows.contiguous)
    return forColumns(estimateOf(graph.countOf(rows.outer)), length, rows.ordered);
  const int64_t small = smallSize(machine);
  // Where the subgroups may be narrow, combining costs more, so each thread gets more to do.
  const int64_t elements = machine.subgroup_size != 0 ? kUsualElements : 2 * kUsualElements;
  int64_t size = std::min(small, powerOfTwoFor(length, width));
  if (!rows.ordered && powerOfTwoFor(length, elements) > std::max<int64_t>(small, 16)) {
    const int64_t most = machine.limits.block && length > 32 * kUsualThreads ? 1024 : kUsualThreads;
    return {std::min(most, powerOfTwoFor(length, elements)), 1, true};
  }
  const int64_t threads = rows.ordered ? kUsualThreads / 2 : kUsualThreads;
  const int64_t wanted = powerOfTwoFor(estimateOf(graph.countOf(rows.outer)), 1);
  return {size, std::clamp(wanted, std::max<int64_t>(1, 64 / size), threads / size), true};
}

int64_t Team::smallSize(const Machine& machine) {
  return machine.subgroup_size != 0 ? std::min(32U, machine.subgroup_size) : 8;
}

Expr Team::numberOf(KernelWriter& writer) const {
  if (count == 1) return writer.graph().constant(0);
  return contiguous ? writer.graph().div(writer.thread(), size)
                    : writer.graph().rem(writer.thread(), count);
}

Expr Team::laneOf(KernelWriter& writer) const {
  if (size == 1) return writer.graph().constant(0);
  return contiguous ? writer.graph().rem(writer.thread(), size)
                    : writer.graph().div(writer.thread(), count);
}

Exprs Team::combine(KernelWriter& writer, ArrayRef<Expr> values,
                    function_ref<Exprs(ArrayRef<Expr>, ArrayRef<Expr>)> combiner) const {
  if (size == 1) return Exprs(values);
  Graph& graph = writer.graph();
  const Machine& machine = writer.machine();
  if (count == 1 || (contiguous && std::cmp_less_equal(size, machine.subgroup_size))) {
    const SmallVector<Value> own = writer.evaluate(values);
    GroupReducer reducer(writer.kernel(), writer.builder(), machine.subgroup_size,
                         machine.index_bits);
    const Combiner inside = [&](Builder& builder, ValueRange a, ValueRange b) {
      return Evaluator(builder).evaluate(combiner(writer.known(a), writer.known(b)));
    };
    return writer.known(count == 1 ? reducer.overBlock(own, inside)
                                   : reducer.overClusters(own, inside, size, 1));
  }

  SmallVector<Value> shared;
  for (const Expr value : values) {
    shared.push_back(writer.addShared(value->type, threads()));
    writer.storeShared(value, shared.back(), writer.thread());
  }
  writer.barrier();
  const Expr first = contiguous ? graph.mul(numberOf(writer), size) : numberOf(writer);
  const auto from = [&](int64_t lane) {
    return llvm::map_to_vector<4>(shared, [&](Value buffer) {
      return writer.loadShared(buffer, graph.add(first, contiguous ? lane : lane * count));
    });
  };
  Exprs total = from(0);
  for (int64_t lane = 1; lane < size; ++lane) total = writer.now(combiner(total, from(lane)));
  writer.barrierIfRepeated();
  return total;
}

std::optional<SplitNest> splitRows(Graph& graph, const Nest& nest, const Machine& machine) {
  constexpr int64_t kEnoughBlocks = 128;
  constexpr int64_t kWantedBlocks = 1024;
  const Exprs folds = nest.all(kFold);
  const Rows rows = Rows::of(graph, flattened(graph, nest));
  const auto isIndependent = [&](Expr fold) {
    return llvm::none_of(nodesOf(fold->operands), [](Expr node) { return node->is(kFold); });
  };
  if (folds.empty() || rows.ordered || nest.hasInnerStores() || !llvm::all_of(folds, isIndependent))
    return std::nullopt;

  const int64_t length = constantOf(rows.length).value_or(1 << 20);
  const Team team = Team::choose(graph, rows, std::min<int64_t>(length, 4096), 1, machine);
  const int64_t blocks = llvm::divideCeilSigned(estimateOf(graph.countOf(rows.outer)), team.count);
  const int64_t least_part = team.size * kUsualElements;
  if (blocks >= kEnoughBlocks || length <= 4 * least_part) return std::nullopt;
  const Expr count = graph.max(
      graph.min(graph.ceilDiv(rows.length, least_part), graph.constant(kWantedBlocks / blocks)),
      graph.constant(1));

  SplitNest split = {.parts = {nest.place}, .part = graph.axis(count), .rest = {}};
  const auto indicesWith = [&](Expr part) {
    Exprs indices = rows.outer;
    indices.insert(rows.contiguous ? indices.end() : indices.begin(), part);
    return indices;
  };
  const Expr again = graph.axis(count);
  Substitution finish(graph);
  for (const Expr fold : folds) {
    const std::optional<Reduction> reduction = Reduction::match(graph, fold);
    if (!reduction) return std::nullopt;
    const Exprs indices = indicesWith(split.part);
    Buffer* partial = graph.addTemporary(fold->type, sizesOf(indices));
    Node part = *fold;
    part.operands.front() = reduction->identity;
    split.parts.stores.push_back({partial, indices, graph.make(std::move(part)), indices});

    Node total = *fold;
    total.axes = {again};
    total.operands.back() =
        reduction->combine(graph, fold->states.front(), graph.load(partial, indicesWith(again)));
    finish.set(fold, graph.make(std::move(total)));
  }
  split.rest = nest.replaced(finish);
  return split;
}

}  // namespace passmill::compiler::portable::arrays
