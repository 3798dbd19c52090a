// A block of 16 by 16 threads makes a tile of results, and each thread keeps up to 8 by 8 of them
// in registers. The block walks the fold in slices. For each, it puts the two operands' tiles in
// workgroup memory, and every thread then updates its results from those:
//
//                      columns
//                   ┌──────────┐
//             slice │  right   │
//           slice   └──────────┘
//        ┌──────┐   ┌──────────┐
//   rows │ left │   │ results  │
//        └──────┘   └──────────┘
//
// A thread's rows and columns lie 16 apart, so neighbouring threads store neighbouring results.
// Each result sees the iterations in their order, so the fold may be any function of the operands.
#include "compiler/mlir/arrays/kernels/shapes.h"
#include "compiler/mlir/arrays/kernels/tiles.h"
#include "compiler/mlir/buffer_layout.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable::arrays {
namespace {

constexpr int64_t kThreadsOnSide = 16;

// The rows or the columns.
struct Side {
  Expr axis;
  // What the fold needs that lacks the other side's axes.
  Exprs operands = {};
  // How many of them one thread has.
  int64_t own = 1;
  // These are for one block.
  SmallVector<Value> shared = {};
  Span span = {};
  Expr thread = nullptr;

  [[nodiscard]] int64_t length() const { return own * kThreadsOnSide; }
  // The padding spreads a slice over the banks, and keeps a thread's values aligned.
  [[nodiscard]] int64_t pitch() const { return length() + 4; }
};

class ContractionKernel {
 public:
  ContractionKernel(Host& host, const Nest& nest, const Contraction& product)
      : graph_(host.graph), writer_(host, nest, kThreadsOnSide * kThreadsOnSide), nest_(nest) {
    const Expr address = nest.stores.front().indices.front();
    Exprs rows = byStride(product.rows, address);
    Exprs columns = byStride(product.columns, address);
    if (strideOf(address, rows.back()) < strideOf(address, columns.back()))
      std::swap(rows, columns);
    batch_ = without(without(product.fold->free, rows), columns);

    Substitution merge(graph_);
    sides_ = {Side{mergeAxes(graph_, rows, merge)}, Side{mergeAxes(graph_, columns, merge)}};
    depth_ = mergeAxes(graph_, product.fold->axes, merge);
    states_ = product.fold->states;
    initials_ = merge(product.fold->initials());
    updates_ = merge(product.fold->updates());
    nest_ = nest.replaced(merge.set(product.fold, states_.front()));
    findOperands();
    chooseTile(host.machine);
  }

  void write() {
    Exprs tiles = sizesOf(batch_);
    for (const Side& side : sides_) tiles.push_back(graph_.ceilDiv(side.axis->size, side.length()));
    writer_.forEachBlock(graph_.product(tiles), [&](Expr block) {
      tile_ = graph_.delinearize(block, tiles);
      for (Side& side : llvm::reverse(sides_))
        side.span = {side.axis, graph_.mul(tile_.pop_back_val(), side.length()), side.length()};
      sides_[0].thread = graph_.div(writer_.thread(), kThreadsOnSide);
      sides_[1].thread = graph_.rem(writer_.thread(), kThreadsOnSide);
      writeTile();
    });
    writer_.launch(graph_.product(tiles));
  }

 private:
  void findOperands() {
    const auto isOperand = [&](Expr node) {
      return node->loads && node->uses(depth_) && !node->usesState() &&
             !(node->uses(sides_[0].axis) && node->uses(sides_[1].axis));
    };
    for (const Expr operand : frontierOf(updates_, isOperand))
      sides_[operand->uses(sides_[1].axis) ? 1 : 0].operands.push_back(operand);
  }

  [[nodiscard]] int64_t sharedBytes(unsigned index_bits) const {
    int64_t bytes = 0;
    for (const Side& side : sides_) {
      for (const Expr operand : side.operands)
        bytes += slice_ * side.pitch() * bytesOf(operand->type, index_bits);
    }
    return bytes;
  }

  // The largest that still leaves enough blocks, and fits in every device's workgroup memory.
  void chooseTile(const Machine& machine) {
    constexpr int64_t kManyBlocks = 256;
    constexpr int64_t kSharedBytes = 16384;
    constexpr size_t kShortEpilogue = 24;
    const Expr results =
        graph_.product({graph_.countOf(batch_), sides_[0].axis->size, sides_[1].axis->size});
    const bool huge = constantOf(results).value_or(0) >= kManyBlocks * 128 * 128 &&
                      states_.size() == 1 && bytesOf(states_[0]->type, machine.index_bits) <= 4 &&
                      nodesOf(nest_.roots()).size() <= kShortEpilogue;
    for (Side& side : sides_) {
      const auto needed = llvm::divideCeilSigned(estimateOf(side.axis->size), kThreadsOnSide);
      side.own = static_cast<int64_t>(std::bit_ceil(std::min<uint64_t>(huge ? 8 : 4, needed)));
    }
    if (sides_[0].own > 1 && sides_[1].own > 1 && sharedBytes(machine.index_bits) > kSharedBytes)
      slice_ /= 2;
    while (sharedBytes(machine.index_bits) > kSharedBytes) {
      Side& larger = sides_[sides_[0].own >= sides_[1].own ? 0 : 1];
      if (larger.length() * slice_ > writer_.threads()) {
        larger.own /= 2;
      } else {
        // Each thread then loads this one for itself.
        sides_[sides_[0].operands.size() >= sides_[1].operands.size() ? 0 : 1].operands.pop_back();
      }
    }
  }

  // Calls `visit` for each of the thread's results, with its number on each side.
  void forEachResult(function_ref<void(Substitution&, std::array<int64_t, 2>, Value)> visit) {
    for (int64_t row = 0; row < sides_[0].own; ++row) {
      for (int64_t column = 0; column < sides_[1].own; ++column) {
        const KernelWriter::Place& y = places_[0][row];
        const KernelWriter::Place& x = places_[1][column];
        Substitution point(graph_);
        point.set(batch_, tile_).set(sides_[0].axis, y.index).set(sides_[1].axis, x.index);
        visit(point, {row, column}, both(writer_.builder(), y.exists, x.exists));
      }
    }
  }

  void stageOperands(Expr start) {
    for (Side& side : sides_) {
      // A thread's values are next to each other, so that it can load them as a vector.
      const auto slot = [&](Expr deep, Expr along) {
        const Expr place = graph_.add(graph_.mul(graph_.rem(along, kThreadsOnSide), side.own),
                                      graph_.div(along, kThreadsOnSide));
        return graph_.add(graph_.mul(deep, side.pitch()), place);
      };
      for (const Expr operand : side.operands) {
        side.shared.push_back(writer_.addShared(operand->type, slice_ * side.pitch()));
        stageTile(writer_, Substitution(graph_).set(batch_, tile_)(operand),
                  {depth_, start, slice_}, side.span, side.shared.back(), slot);
      }
    }
  }

  Exprs update(Expr start, Expr deep, ArrayRef<Expr> states) {
    std::array<SmallVector<Exprs>, 2> loaded;
    for (auto [side, values] : llvm::zip(sides_, loaded)) {
      const Expr first =
          graph_.add(graph_.mul(deep, side.pitch()), graph_.mul(side.thread, side.own));
      for (int64_t number = 0; number < side.own; ++number) {
        values.push_back(llvm::map_to_vector<4>(side.shared, [&](Value buffer) {
          return writer_.loadShared(buffer, graph_.add(first, number));
        }));
      }
    }
    Exprs next;
    forEachResult([&](Substitution& point, std::array<int64_t, 2> numbers, Value) {
      for (auto [side, values, number] : llvm::zip(sides_, loaded, numbers))
        point.set(side.operands, values[number]);
      point.set(states_, states.slice(next.size(), states_.size()));
      next.append(point.set(depth_, graph_.add(start, deep))(updates_));
    });
    return next;
  }

  void writeTile() {
    for (auto [side, places] : llvm::zip(sides_, places_)) {
      for (int64_t number = 0; number < side.own; ++number)
        places.push_back(side.span.at(writer_, graph_.add(side.thread, number * kThreadsOnSide)));
    }
    Exprs initials;
    forEachResult([&](Substitution& point, auto, Value) { initials.append(point(initials_)); });
    const Expr zero = graph_.constant(0);
    const Expr slice = graph_.constant(slice_);
    const Exprs totals = writer_.forEach(
        zero, depth_->size, slice, initials, [&](Expr start, ArrayRef<Expr> states) {
          stageOperands(start);
          writer_.barrier();
          const bool whole = constantOf(depth_->size).value_or(1) % slice_ == 0;
          const Expr count = whole ? slice : graph_.min(graph_.sub(depth_->size, start), slice);
          Exprs next = writer_.forEach(
              zero, count, graph_.constant(1), states,
              [&](Expr deep, ArrayRef<Expr> so_far) { return update(start, deep, so_far); });
          writer_.barrier();
          return next;
        });

    const Groups single(depth_, 1, nullptr);
    ArrayRef<Expr> rest = totals;
    forEachResult([&](Substitution& point, auto, Value exists) {
      point.set(states_.front(), rest.front());
      rest = rest.drop_front(states_.size());
      writer_.storeGroup(nest_.stores, single, point(nest_.roots()), exists);
    });
  }

  Graph& graph_;
  KernelWriter writer_;
  // With the fold's first state in place of the fold.
  Nest nest_;
  Exprs batch_;
  std::array<Side, 2> sides_ = {};
  Expr depth_ = nullptr;
  int64_t slice_ = 16;
  Exprs states_;
  Exprs initials_;
  Exprs updates_;
  // The block's values of the batch's axes, and the thread's of each side's.
  Exprs tile_;
  std::array<SmallVector<KernelWriter::Place>, 2> places_;
};

}  // namespace

void writeContraction(Host& host, const Nest& nest, const Contraction& product) {
  ContractionKernel(host, nest, product).write();
}

}  // namespace passmill::compiler::portable::arrays
