#include "compiler/mlir/arrays/kernels/addresses.h"

namespace passmill::compiler::portable::arrays {
namespace {

constexpr uint64_t kVectorBytes = 16;
constexpr int64_t kFar = int64_t{1} << 30;

// 0 for a type whose vectors are packed, or that some target has no vectors of.
uint64_t elementBytes(const Buffer& buffer) {
  const Type type = buffer.element;
  const bool plain = type.isIntOrFloat() && llvm::isPowerOf2_32(type.getIntOrFloatBitWidth()) &&
                     type.getIntOrFloatBitWidth() >= (isa<FloatType>(type) ? 16 : 8) &&
                     type.getIntOrFloatBitWidth() <= 64;
  return plain ? type.getIntOrFloatBitWidth() / 8 : 0;
}

// The accesses that depend on the axis, and on as many others as any does.
SmallVector<std::pair<const Buffer*, Expr>> largestAccesses(ArrayRef<Expr> roots,
                                                            ArrayRef<Store> stores, Expr axis) {
  SmallVector<std::pair<const Buffer*, Expr>> accesses;
  for (const Expr node : unconditionalNodesOf(roots)) {
    if (node->is(kLoad)) accesses.emplace_back(node->buffer, node->operands.front());
  }
  for (const Store& store : stores) accesses.emplace_back(store.buffer, store.indices.front());
  size_t most = 0;
  for (const auto& [buffer, address] : accesses) most = std::max(most, address->free.size());
  llvm::erase_if(accesses, [&](const auto& access) {
    return !access.second->uses(axis) || access.second->free.size() < most;
  });
  return accesses;
}

}  // namespace

Nest flattened(Graph& graph, const Nest& nest) {
  Substitution flatten(graph, [&](Expr node) {
    if (!node->is(kLoad)) return node;
    return graph.load(node->buffer, addressOf(graph, *node->buffer, node->operands));
  });
  Nest flat = nest.replaced(flatten);
  for (Store& store : flat.stores) store.indices = {addressOf(graph, *store.buffer, store.indices)};
  return flat;
}

int64_t strideOf(Expr address, Expr axis) {
  DenseMap<Expr, int64_t> strides = {{axis, 1}};
  for (const Expr node : nodesOf(address, [&](Expr node) { return node->uses(axis); })) {
    if (node == axis || !node->uses(axis)) continue;
    int64_t stride = 0;
    for (const Expr operand : node->operands) stride = std::max(stride, strides.lookup(operand));
    if (node->is(kMul)) stride *= std::abs(std::clamp(estimateOf(node->operands[1]), -kFar, kFar));
    if (node->is(kLoad)) stride = kFar;
    // A quotient seldom changes.
    strides[node] = node->is(kDiv) ? 0 : std::min(stride, kFar);
  }
  const int64_t stride = strides.lookup(address);
  return stride == 0 ? INT64_MAX : stride;
}

Exprs byStride(ArrayRef<Expr> axes, Expr address) {
  Exprs sorted(axes);
  const auto rank = [&](Expr axis) {
    return std::pair(-strideOf(address, axis), llvm::find(axes, axis));
  };
  std::ranges::sort(sorted, {}, rank);
  return sorted;
}

Expr mergeAxes(Graph& graph, ArrayRef<Expr> axes, Substitution& substitution) {
  const Expr merged = graph.axis(graph.countOf(axes));
  substitution.set(axes, graph.delinearize(merged, sizesOf(axes)));
  return merged;
}

bool Groups::isMultiple(Expr index) const {
  if (const std::optional<int64_t> constant = constantOf(index)) return *constant % width_ == 0;
  const auto isOne = [&](Expr operand) { return isMultiple(operand); };
  return width_ == 1 || index == divisible_ ||
         (index->is(kMul) && llvm::any_of(llvm::reverse(index->operands), isOne)) ||
         (index->is(kAdd) && llvm::all_of(index->operands, isOne));
}

bool Groups::isUniform(Expr expr) const {
  const auto isQuotient = [&](Expr node) {
    return node->is(kDiv) && isConsecutive(node->operands[0]) && node->operands[1]->isFixed() &&
           isMultiple(node->operands[1]);
  };
  const auto mayVary = [&](Expr node) { return node->uses(axis_) && !isQuotient(node); };
  return !llvm::is_contained(nodesOf(expr, mayVary), axis_);
}

bool Groups::isConsecutive(Expr index) const {
  if (index->is(kRem)) {
    return index->operands[1]->isFixed() && isMultiple(index->operands[1]) &&
           isConsecutive(index->operands[0]);
  }
  if (!index->is(kAdd)) return index == axis_;
  const auto shifts = [&](Expr moving, Expr by) {
    return isMultiple(by) && isUniform(by) && isConsecutive(moving);
  };
  return shifts(index->operands[1], index->operands[0]) ||
         shifts(index->operands[0], index->operands[1]);
}

bool Groups::isVector(const Buffer& buffer, Expr address) const {
  const uint64_t needed = vectorAlignment(buffer, width_);
  return width_ > 1 && needed != 0 && buffer.alignment >= needed && isConsecutive(address);
}

uint64_t vectorAlignment(const Buffer& buffer, int64_t width) {
  return std::min(kVectorBytes, elementBytes(buffer) * width);
}

Groups widestGroups(ArrayRef<Expr> roots, ArrayRef<Store> stores, Expr axis, Expr divisible,
                    int64_t most) {
  const auto accesses = largestAccesses(roots, stores, axis);
  int64_t width = 1;
  for (const auto& [buffer, address] : accesses) {
    if (const uint64_t bytes = elementBytes(*buffer); bytes != 0)
      width = std::max(width, static_cast<int64_t>(kVectorBytes / bytes));
  }
  for (width = std::min(width, most); width > 1; width /= 2) {
    const Groups groups(axis, width, divisible);
    const auto gains = [&](const auto& access) {
      return groups.isVector(*access.first, access.second);
    };
    // An access whose neighbouring points are neighbours in memory would lose that between threads.
    const auto loses = [&](const auto& access) {
      const Expr address = access.second;
      const bool repeats = address->is(kRem) || strideOf(address, axis) != 1 ||
                           access.first->kind == Buffer::Kind::kConstant;
      return !gains(access) && !repeats;
    };
    if (llvm::any_of(accesses, gains) && llvm::none_of(accesses, loses)) return groups;
  }
  return {axis, 1, nullptr};
}

}  // namespace passmill::compiler::portable::arrays
