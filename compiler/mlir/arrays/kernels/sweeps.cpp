#include "compiler/mlir/arrays/kernels/sweeps.h"

#include "compiler/mlir/arrays/kernels/tiles.h"
#include "compiler/mlir/arrays/reductions.h"

namespace passmill::compiler::portable::arrays {
namespace {

class RowPlanner {
 public:
  RowPlanner(Graph& graph, const Nest& nest, const Rows& rows, Expr part)
      : graph_(graph), outer_(graph) {
    plan_.row = mergeAxes(graph, rows.outer, outer_);
    plan_.outer_stores.place = nest.place;
    if (part != nullptr) std::tie(plan_.part, plan_.parts) = std::pair(outer_(part), part->size);
    const Nest merged = nest.replaced(outer_);
    for (Exprs left = merged.all(kFold); !left.empty();) {
      const Exprs ready = llvm::filter_to_vector<4>(left, [&](Expr fold) {
        return llvm::none_of(nodesOf(fold->operands),
                             [&](Expr node) { return llvm::is_contained(left, node); });
      });
      round_ = plan_.sweeps.size();
      for (const Expr fold : ready) add(fold);
      left = without(left, ready);
    }
    round_ = plan_.sweeps.size();
    for (const Store& store : merged.stores) add(store, without(store.domain, rows.outer));
  }

  [[nodiscard]] const RowPlan& plan() const { return plan_; }

 private:
  // Sets the axes to their shares of the sweep's.
  Sweep& sweepOver(ArrayRef<Expr> axes, Substitution& merge) {
    const Expr length = graph_.countOf(axes);
    Expr& axis = axes_[length];
    if (axis == nullptr) axis = graph_.axis(length);
    merge.set(axes, graph_.delinearize(axis, sizesOf(axes)));
    for (Sweep& sweep : llvm::drop_begin(plan_.sweeps, round_)) {
      if (sweep.axis == axis) return sweep;
    }
    return plan_.sweeps.emplace_back(Sweep{axis});
  }

  Substitution withResults() {
    Substitution substitution(graph_);
    for (const auto& [fold, result] : results_) substitution.set(fold, result);
    return substitution;
  }

  void add(Expr fold) {
    const Expr load = largestLoad(fold->updates());
    const bool reorder = load != nullptr && Reduction::match(graph_, fold);
    Substitution merge = withResults();
    Node merged = *fold;
    Sweep& sweep =
        sweepOver(reorder ? byStride(fold->axes, load->operands.front()) : fold->axes, merge);
    // Two folds of one loop may share states, and a sweep carries each fold's own.
    for (Expr& state : merged.states) {
      const Expr own = graph_.state(state->type);
      merge.set(std::exchange(state, own), own);
    }
    merged.axes = {sweep.axis};
    merged.operands = merge(fold->operands);
    sweep.folds.push_back(graph_.make(std::move(merged)));
    results_.emplace_back(fold, sweep.folds.back()->states.front());
  }

  void add(const Store& store, ArrayRef<Expr> inner) {
    Substitution merge = withResults();
    Nest& stores =
        inner.empty() ? plan_.outer_stores : sweepOver(orderOf(store, inner), merge).stores;
    stores.stores.push_back(store.replaced(merge));
  }

  // One thread must make all the stores of a point, since one may overwrite what another loads.
  Exprs orderOf(const Store& store, ArrayRef<Expr> inner) {
    for (const Exprs& order : orders_) {
      if (isSameSet(order, inner)) return order;
    }
    return orders_.emplace_back(byStride(inner, store.indices.front()));
  }

  Graph& graph_;
  Substitution outer_;
  RowPlan plan_;
  size_t round_ = 0;
  DenseMap<Expr, Expr> axes_;
  SmallVector<Exprs> orders_;
  SmallVector<std::pair<Expr, Expr>> results_;
};

}  // namespace

RowPlan planRow(Graph& graph, const Nest& nest, const Rows& rows, Expr part) {
  return RowPlanner(graph, nest, rows, part).plan();
}

}  // namespace passmill::compiler::portable::arrays
