#include "compiler/mlir/arrays/nest.h"

namespace passmill::compiler::portable::arrays {
namespace {

// Whether other values of the operands that are `changed` could make it fault.
bool mayFault(Expr node, const DenseSet<Expr>& changed) {
  const ArrayRef<Expr> deciding =
      ArrayRef(node->operands).take_front(node->is(kIf) ? 1 : node->operands.size());
  return (node->is(kLoad) || node->is(kIf) || (node->is(kOp) && !isSpeculatable(node->op))) &&
         llvm::any_of(deciding, [&](Expr operand) { return changed.contains(operand); });
}

// What depends on a buffer that the nest writes.
DenseSet<Expr> changedBy(const Nest& nest, ArrayRef<Expr> nodes) {
  DenseSet<Expr> changed;
  const auto isChanged = [&](Expr node) { return changed.contains(node); };
  // A fold comes after its states, so what uses those is found in a later round.
  for (size_t known = SIZE_MAX; std::exchange(known, changed.size()) != changed.size();) {
    for (const Expr node : nodes) {
      if (!nest.writes(node->buffer) && llvm::none_of(node->operands, isChanged)) continue;
      changed.insert(node);
      changed.insert_range(node->states);
    }
  }
  return changed;
}

// A thread reads its own element before it writes it. But a thread past the end repeats the last
// one's loads, and what it then gets must do no harm.
bool isSafeInPlace(const Nest& nest, ArrayRef<Expr> nodes) {
  bool in_place = false;
  for (const Expr load : nodes) {
    for (const Store& store : nest.stores) {
      if (store.buffer != load->buffer) continue;
      if (store.indices != load->operands) return false;
      in_place = true;
    }
  }
  if (!in_place) return true;
  const DenseSet<Expr> changed = changedBy(nest, nodes);
  return llvm::none_of(nodes, [&](Expr node) { return mayFault(node, changed); }) &&
         llvm::all_of(nest.stores, [&](const Store& store) {
           return isSameSet(store.domain, nest.stores.front().domain);
         });
}

}  // namespace

Store Store::replaced(Substitution& substitution) const {
  return {buffer, substitution(indices), substitution(value), domain};
}

Exprs Nest::roots() const {
  Exprs roots;
  for (const Store& store : stores) {
    roots.append(store.indices);
    roots.push_back(store.value);
  }
  return roots;
}

Exprs Nest::all(Node::Kind kind) const {
  return llvm::filter_to_vector<4>(nodesOf(roots(), [](Expr node) { return node->loads; }),
                                   [&](Expr node) { return node->is(kind); });
}

SmallVector<Buffer*> Nest::buffers() const {
  SetVector<Buffer*> used;
  for (const Expr load : all(kLoad)) used.insert(load->buffer);
  for (const Store& store : stores) used.insert(store.buffer);
  SmallVector<Buffer*> sorted(used.getArrayRef());
  std::ranges::sort(sorted, {}, [&](const Buffer* buffer) {
    const auto argument = dyn_cast_if_present<BlockArgument>(buffer->root);
    return std::pair(argument ? argument.getArgNumber() : UINT_MAX, llvm::find(used, buffer));
  });
  return sorted;
}

bool Nest::writes(const Buffer* buffer) const {
  return llvm::any_of(stores, [&](const Store& store) { return store.buffer == buffer; });
}

Exprs Nest::outerAxes() const {
  Exprs outer;
  const Exprs folds = all(kFold);
  for (const Expr fold : folds) outer.append(without(fold->free, outer));
  if (!folds.empty() || stores.empty()) return outer;
  outer = stores.front().domain;
  for (const Store& store : stores) outer = without(outer, without(outer, store.domain));
  return outer;
}

bool Nest::hasInnerStores() const {
  const Exprs outer = outerAxes();
  return llvm::any_of(stores, [&](const Store& store) { return !isSubset(store.domain, outer); });
}

Nest Nest::replaced(Substitution& substitution) const {
  return {place, llvm::map_to_vector<1>(
                     stores, [&](const Store& store) { return store.replaced(substitution); })};
}

bool canBeKernel(const Nest& nest) {
  const Exprs outer = nest.outerAxes();
  for (const Store& store : nest.stores) {
    const auto isInside = [&](Expr expr) { return isSubset(expr->free, store.domain); };
    if (!isSubset(outer, store.domain) || !isInside(store.value) ||
        !llvm::all_of(store.indices, isInside)) {
      return false;
    }
  }
  const SmallVector<Expr> nodes = nodesOf(nest.roots());
  Exprs branches;
  for (const Expr node : nodes) {
    if (node->is(kIf)) branches.append(node->operands.begin() + 1, node->operands.end());
  }
  return llvm::none_of(nodesOf(branches), [](Expr node) { return node->is(kFold); }) &&
         isSafeInPlace(nest, nodes);
}

bool covers(Graph& graph, const Store& store) {
  const std::optional<Exprs> digits =
      graph.digitsOf(graph.linearize(store.indices, store.buffer->sizes));
  return digits && digits->size() == store.domain.size() && isSameSet(*digits, store.domain) &&
         graph.countOf(*digits) == graph.product(store.buffer->sizes);
}

Exprs pointOf(Graph& graph, const Store& store, ArrayRef<Expr> indices) {
  Exprs axes = store.indices;
  Exprs values(indices);
  if (!isSubset(store.domain, axes)) {
    const ArrayRef<Expr> sizes = store.buffer->sizes;
    axes = graph.digitsOf(graph.linearize(store.indices, sizes)).value_or(Exprs());
    values = graph.delinearize(graph.linearize(indices, sizes), sizesOf(axes));
  }
  return llvm::map_to_vector<4>(
      store.domain, [&](Expr axis) { return values[llvm::find(axes, axis) - axes.begin()]; });
}

Expr addressOf(Graph& graph, const Buffer& buffer, ArrayRef<Expr> indices) {
  if (buffer.offset == nullptr) return graph.linearize(indices, buffer.sizes);
  Expr address = buffer.offset;
  for (const auto [index, stride] : llvm::zip_equal(indices, buffer.strides))
    address = graph.add(address, graph.mul(index, stride));
  return address;
}

}  // namespace passmill::compiler::portable::arrays
