#include "compiler/mlir/arrays/kernels/tiles.h"

namespace passmill::compiler::portable::arrays {

Expr largestLoad(ArrayRef<Expr> roots) {
  Expr largest = nullptr;
  for (const Expr node : nodesOf(roots, [](Expr node) { return !node->is(kFold); })) {
    if (node->is(kLoad) && (largest == nullptr || node->free.size() > largest->free.size()))
      largest = node;
  }
  return largest;
}

void stageTile(KernelWriter& writer, Expr value, const Span& a, const Span& b, Value shared,
               function_ref<Expr(Expr, Expr)> slot) {
  Graph& graph = writer.graph();
  const Expr address = largestLoad(value)->operands.front();
  const bool along_a = strideOf(address, a.axis) < strideOf(address, b.axis);
  const int64_t width = along_a ? a.length : b.length;
  SmallVector<std::pair<Expr, Expr>> values_and_slots;
  for (int64_t first = 0; first < a.length * b.length; first += writer.threads()) {
    const Expr fast = graph.rem(writer.thread(), width);
    const Expr slow = graph.add(graph.div(writer.thread(), width), first / width);
    const auto [in_a, in_b] = along_a ? std::pair(fast, slow) : std::pair(slow, fast);
    Substitution point(graph);
    point.set(a.axis, a.at(writer, in_a).index).set(b.axis, b.at(writer, in_b).index);
    values_and_slots.emplace_back(writer.now(point(value)), slot(in_a, in_b));
  }
  for (const auto& [computed, place] : values_and_slots)
    writer.storeShared(computed, shared, place);
}

}  // namespace passmill::compiler::portable::arrays
