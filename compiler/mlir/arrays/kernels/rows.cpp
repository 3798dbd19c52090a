// A team sweeps its row once for each round of folds, and once for the stores. For a softmax:
//
//   sweep 1   each thread takes the maximum of its elements, and the team combines those
//   sweep 2   the same for the sum, which needs the maximum
//   sweep 3   each thread stores its elements
//
// A sweep of a few steps is unrolled. A thread has the same elements in each, so it loads them once
// and keeps them in registers. A longer row is read again, from the cache.
//
// A fold that must see its iterations in order is still loaded by the whole team, a piece at a
// time. The piece goes into workgroup memory, and each thread of the team folds all of it.
#include "compiler/mlir/analysis/work.h"
#include "compiler/mlir/arrays/kernels/shapes.h"
#include "compiler/mlir/arrays/kernels/sweeps.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable::arrays {
namespace {

// The most elements that a thread keeps in registers, and the most operations on them in a sweep.
constexpr int64_t kMaxUnrolled = 32;
constexpr int64_t kMaxUnrolledNodes = 2048;

Exprs updatesOf(ArrayRef<Expr> folds) {
  Exprs updates;
  for (const Expr fold : folds) llvm::append_range(updates, fold->updates());
  return updates;
}

// One way to run the nest. A kernel has several if the rows' length is the caller's.
struct Version {
  Team team;
  // For the sweeps along the rows' whole length.
  Groups groups;
};

class RowWriter {
 public:
  RowWriter(KernelWriter& writer, const RowPlan& plan, const Version& version)
      : writer_(writer),
        graph_(writer.graph()),
        plan_(plan),
        team_(version.team),
        groups_(version.groups),
        lane_(team_.laneOf(writer)) {}

  void write(Expr block) {
    const Expr wanted = graph_.add(graph_.mul(block, team_.count), team_.numberOf(writer_));
    row_ = writer_.clamp(wanted, plan_.row->size, team_.count);
    for (const Sweep& sweep : plan_.sweeps) {
      const Groups groups = sweep.axis == groups_.axis() ? groups_ : Groups(sweep.axis, 1, nullptr);
      Substitution results(graph_);
      const Exprs folds = results.set(names_, results_)(sweep.folds);
      writeFolds(folds, groups);
      writeStores(sweep.stores.replaced(results), groups);
    }
    if (plan_.outer_stores.stores.empty()) return;
    const Value first = team_.size > 1 ? writer_.isLess(lane_, graph_.constant(1)) : Value();
    writer_.when(both(writer_.builder(), row_.exists, first), [&] {
      Substitution point(graph_);
      point.set(names_, results_).set(plan_.row, row_.index);
      writer_.storeGroup(plan_.outer_stores.stores, Groups(plan_.row, 1, nullptr),
                         point(plan_.outer_stores.roots()), {});
    });
  }

 private:
  using Step = function_ref<Exprs(ArrayRef<Exprs> points, Value exists, ArrayRef<Expr> carried)>;

  Expr inRow(Expr expr) { return Substitution(graph_).set(plan_.row, row_.index)(expr); }

  SmallVector<Exprs> pointsAt(ArrayRef<Expr> roots, const Groups& groups, Expr first) {
    return writer_.atGroup(roots, groups, first,
                           [&](Substitution& point) { point.set(plan_.row, row_.index); });
  }

  // Calls `step` with the roots at each of the thread's groups.
  Exprs sweep(ArrayRef<Expr> roots, const Groups& groups, bool in_parts, Exprs carried, Step step) {
    const Expr length = groups.axis()->size;
    const int64_t stride = team_.size * groups.width();
    Expr first = graph_.mul(lane_, groups.width());
    const int64_t known = constantOf(length).value_or(INT32_MAX);
    const int64_t elements = llvm::divideCeilSigned(known, stride) * groups.width();
    if (!in_parts && elements <= kMaxUnrolled &&
        elements * std::ssize(nodesOf(roots)) <= kMaxUnrolledNodes) {
      for (int64_t start = 0; start < known; start += stride) {
        const auto [index, exists] = writer_.clamp(
            graph_.add(first, start), length, start + stride <= known ? 1 : stride, groups.width());
        carried = writer_.now(step(pointsAt(roots, groups, index), exists, carried));
      }
      return carried;
    }
    if (in_parts) first = graph_.add(graph_.mul(inRow(plan_.part), stride), first);
    writer_.hoist(roots, groups.axis());
    return writer_.forEach(first, length,
                           in_parts ? graph_.mul(plan_.parts, stride) : graph_.constant(stride),
                           carried, [&](Expr index, ArrayRef<Expr> so_far) {
                             return step(pointsAt(roots, groups, index), {}, so_far);
                           });
  }

  void writeFolds(ArrayRef<Expr> folds, const Groups& groups) {
    SmallVector<Reduction> reductions;
    Exprs ordered;
    for (const Expr fold : folds) {
      const std::optional<Reduction> reduction = Reduction::match(graph_, fold);
      if (reduction && (team_.size > 1 || plan_.part != nullptr)) {
        reductions.push_back(*reduction);
      } else {
        ordered.push_back(fold);
      }
    }
    if (!reductions.empty()) reduce(reductions, groups);
    if (!ordered.empty()) foldInOrder(ordered, groups);
  }

  void reduce(ArrayRef<Reduction> reductions, const Groups& groups) {
    const auto each = [&](Expr Reduction::* part) {
      return llvm::map_to_vector<4>(reductions, [&](const Reduction& one) { return one.*part; });
    };
    const auto combine = [&](ArrayRef<Expr> a, ArrayRef<Expr> b) {
      Exprs combined;
      for (const auto [reduction, left, right] : llvm::zip_equal(reductions, a, b))
        combined.push_back(reduction.combine(graph_, left, right));
      return combined;
    };
    const auto step = [&](ArrayRef<Exprs> points, Value exists, ArrayRef<Expr> so_far) {
      Exprs next(so_far);
      for (const Exprs& terms : points) next = combine(next, terms);
      for (auto [value, old] : llvm::zip(next, so_far)) {
        if (!exists) break;
        const SmallVector<Value> either = writer_.evaluate({value, old});
        value =
            graph_.known(arith::SelectOp::create(writer_.builder(), exists, either[0], either[1]));
      }
      return next;
    };
    const Exprs own = sweep(each(&Reduction::term), groups, plan_.part != nullptr,
                            each(&Reduction::identity), step);
    for (const auto [reduction, total] :
         llvm::zip(reductions, team_.combine(writer_, own, combine))) {
      const Expr initial = inRow(reduction.fold->initials().front());
      names_.push_back(reduction.fold->states.front());
      results_.push_back(writer_.now(
          initial == reduction.identity ? total : reduction.combine(graph_, initial, total)));
    }
  }

  void foldInOrder(ArrayRef<Expr> folds, const Groups& groups) {
    Exprs states;
    Exprs initials;
    for (const Expr fold : folds) {
      states.append(fold->states);
      for (const Expr initial : fold->initials()) initials.push_back(inRow(initial));
    }
    const Exprs updates = updatesOf(folds);
    const auto step = [&](ArrayRef<Exprs> points, Value /*exists*/, ArrayRef<Expr> so_far) {
      Exprs next(so_far);
      for (const Exprs& point : points)
        next = writer_.now(Substitution(graph_).set(states, next)(point));
      return next;
    };
    names_.append(states);
    results_.append(team_.size == 1 ? sweep(updates, groups, false, initials, step)
                                    : foldPieces(updates, states, initials, groups));
  }

  Exprs foldPieces(ArrayRef<Expr> updates, ArrayRef<Expr> states, ArrayRef<Expr> initials,
                   const Groups& groups) {
    constexpr size_t kMaxStaged = 3;
    const Expr axis = groups.axis();
    Exprs staged = frontierOf(
        updates, [&](Expr node) { return node->loads && node->uses(axis) && !node->usesState(); });
    staged.truncate(std::min(staged.size(), kMaxStaged));
    const int64_t stride = team_.size * groups.width();
    const int64_t piece = team_.size * std::max<int64_t>(4, groups.width());
    const SmallVector<Value> shared = llvm::map_to_vector(staged, [&](Expr value) {
      return writer_.addShared(value->type, team_.count * (piece + 1));
    });
    const Expr own = graph_.mul(team_.numberOf(writer_), piece + 1);
    const Expr zero = graph_.constant(0);

    const auto stage = [&](Expr start, int64_t ahead) {
      const Expr offset = graph_.add(graph_.mul(lane_, groups.width()), ahead);
      const Expr first =
          writer_.clamp(graph_.add(start, offset), axis->size, piece, groups.width()).index;
      for (const auto [number, point] : llvm::enumerate(pointsAt(staged, groups, first))) {
        const Expr slot = graph_.add(graph_.add(own, offset), static_cast<int64_t>(number));
        for (const auto [value, buffer] : llvm::zip(point, shared))
          writer_.storeShared(value, buffer, slot);
      }
    };
    const auto foldPiece = [&](Expr start, ArrayRef<Expr> before) {
      for (int64_t ahead = 0; ahead < piece; ahead += stride) stage(start, ahead);
      writer_.barrier();
      const Expr count = constantOf(axis->size).value_or(1) % piece == 0
                             ? graph_.constant(piece)
                             : graph_.min(graph_.sub(axis->size, start), graph_.constant(piece));
      Exprs after = writer_.forEach(
          zero, count, graph_.constant(1), before, [&](Expr offset, ArrayRef<Expr> so_far) {
            Substitution point(graph_);
            point.set(states, so_far)
                .set(plan_.row, row_.index)
                .set(axis, graph_.add(start, offset));
            for (const auto [value, buffer] : llvm::zip(staged, shared))
              point.set(value, writer_.loadShared(buffer, graph_.add(own, offset)));
            return point(updates);
          });
      writer_.barrier();
      return after;
    };
    return writer_.forEach(zero, axis->size, graph_.constant(piece), initials, foldPiece);
  }

  void writeStores(const Nest& nest, const Groups& groups) {
    if (nest.stores.empty()) return;
    sweep(nest.roots(), groups, false, {}, [&](ArrayRef<Exprs> points, Value exists, auto) {
      writer_.storeGroup(nest.stores, groups, points, both(writer_.builder(), row_.exists, exists));
      return Exprs();
    });
  }

  KernelWriter& writer_;
  Graph& graph_;
  const RowPlan& plan_;
  Team team_;
  Groups groups_;
  Expr lane_;
  KernelWriter::Place row_ = {};
  // The folds so far.
  Exprs names_;
  Exprs results_;
};

// Of the sweeps along the rows' whole length.
Groups groupsOf(const RowPlan& plan, const Rows& rows, Expr divisible, int64_t most) {
  Expr axis = nullptr;
  Exprs roots;
  SmallVector<Store> stores;
  for (const Sweep& sweep : plan.sweeps) {
    if (sweep.axis->size != rows.length) continue;
    axis = sweep.axis;
    roots.append(updatesOf(sweep.folds));
    roots.append(sweep.stores.roots());
    stores.append(sweep.stores.stores);
  }
  while (most > 1 && !Groups(axis, most, divisible).isMultiple(rows.length)) most /= 2;
  return widestGroups(roots, stores, axis, divisible, rows.contiguous ? most : 1);
}

}  // namespace

void writeRows(Host& host, const Nest& nest, Expr part) {
  constexpr int64_t kUsualLength = 4096;
  Graph& graph = host.graph;
  const Rows rows = Rows::of(graph, nest, part);
  const RowPlan plan = planRow(graph, nest, rows, part);
  const Groups sure = groupsOf(plan, rows, nullptr, host.machine.widest_vector);
  const Groups hoped = groupsOf(plan, rows, rows.run, host.machine.widest_vector);
  const int64_t most = boundOf(rows.length);
  const auto length = part == nullptr && most < INT32_MAX ? std::optional(most) : std::nullopt;
  const Team team =
      Team::choose(graph, rows, length.value_or(kUsualLength), sure.width(), host.machine);
  // Rows that turn out to be short would leave most of a block idle.
  const int64_t few = Team::smallSize(host.machine);
  const Team small = {.size = few, .count = team.threads() / few, .contiguous = true};
  const Expr long_from = graph.constant((few * kMaxUnrolled) + 1);
  const bool may_be_short =
      !length && part == nullptr && team.count == 1 && estimateOf(plan.row->size) > small.count;

  KernelWriter writer(host, nest, team.threads());
  const auto blocksFor = [&](const Team& each) {
    return graph.ceilDiv(plan.row->size, each.count);
  };
  if (constantOf(blocksFor(team)) == 1 && most * estimateOf(plan.row->size) >= kLargeForOneBlock) {
    mlir::emitWarning(nest.place->getLoc(), "this runs on one block, however long its rows are")
        << (rows.ordered ? ", because it must combine their elements in order" : "");
  }
  const auto write = [&](const Team& each, const Groups& groups) {
    writer.forEachBlock(blocksFor(each),
                        [&](Expr block) { RowWriter(writer, plan, {each, groups}).write(block); });
  };
  const auto writeLong = [&] {
    const Value divides = hoped.width() > sure.width()
                              ? writer.isLess(graph.rem(rows.run, hoped.width()), graph.constant(1))
                              : Value();
    writer.when(divides, [&] { write(team, divides ? hoped : sure); }, [&] { write(team, sure); });
  };
  writer.when(
      may_be_short ? writer.isLess(graph.sub(long_from, graph.constant(1)), rows.length) : Value(),
      writeLong, [&] { write(small, sure); });
  writer.launch([&](Builder& builder, Evaluator& on_host) {
    const Value usual = on_host.evaluate(blocksFor(team));
    if (!may_be_short) return usual;
    const SmallVector<Value> values = on_host.evaluate({rows.length, long_from, blocksFor(small)});
    return Value(
        arith::SelectOp::create(builder, isLess(builder, values[0], values[1]), values[2], usual));
  });
}

}  // namespace passmill::compiler::portable::arrays
