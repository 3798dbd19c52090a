#include "compiler/mlir/arrays/reductions.h"

#include "compiler/mlir/rewrites/reductions/combiners.h"

namespace passmill::compiler::portable::arrays {
namespace {

bool roundsByOrder(Operation* op) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  return isa<arith::AddFOp, arith::MulFOp>(op) &&
         !bitEnumContainsAll(flagged.getFastMathFlagsAttr().getValue(),
                             arith::FastMathFlags::reassoc);
}

bool isWorthTiling(Graph& graph, const Contraction& product) {
  constexpr int64_t kLeastSide = 4;
  constexpr int64_t kOneTile = 1024;
  const int64_t results = estimateOf(graph.countOf(product.fold->free));
  return estimateOf(graph.countOf(product.rows)) >= kLeastSide &&
         estimateOf(graph.countOf(product.columns)) >= kLeastSide &&
         // So few results leave nearly all of the device idle, unless the fold is shared out.
         (results > kOneTile || estimateOf(graph.countOf(product.fold->axes)) <= kOneTile ||
          !Reduction::match(graph, product.fold));
}

}  // namespace

std::optional<Reduction> Reduction::match(Graph& graph, Expr fold) {
  const Expr state = fold->states.front();
  const Expr update = fold->updates().front();
  if (fold->states.size() != 1 || update->operands.size() != 2 ||
      !llvm::is_contained(update->operands, state) || !update->is(kOp)) {
    return std::nullopt;
  }
  const Expr term = update->operands[update->operands[0] == state ? 1 : 0];
  const TypedAttr identity = identityOf(update->op);
  if (term->uses(state) || !identity || (!fold->any_order && roundsByOrder(update->op)))
    return std::nullopt;
  return Reduction{.fold = fold, .term = term, .identity = graph.constant(identity)};
}

Expr Reduction::combine(Graph& graph, Expr a, Expr b) const {
  Node combined = *fold->updates().front();
  combined.operands = {a, b};
  combined.op = graph.withoutPromises(combined.op);
  return graph.make(std::move(combined));
}

std::optional<Contraction> Contraction::match(Graph& graph, Expr fold) {
  Exprs loads;
  for (const Expr node : nodesOf(fold->updates(), [](Expr node) { return !node->is(kFold); })) {
    if (node->is(kLoad) && node->usesAny(fold->axes)) loads.push_back(node);
  }
  for (const auto [index, left] : llvm::enumerate(loads)) {
    for (const Expr right : llvm::drop_begin(loads, index + 1)) {
      const auto onlyIn = [&](Expr one, Expr other) {
        return without(without(without(one->free, other->free), fold->axes), fold->states);
      };
      Contraction product = {fold, onlyIn(left, right), onlyIn(right, left)};
      const auto isShared = [&](Expr load) {
        return !load->usesAny(product.rows) || !load->usesAny(product.columns);
      };
      if (isWorthTiling(graph, product) && llvm::all_of(loads, isShared)) return product;
    }
  }
  return std::nullopt;
}

}  // namespace passmill::compiler::portable::arrays
