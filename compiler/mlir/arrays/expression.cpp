#include "compiler/mlir/arrays/expression.h"

#include "compiler/mlir/rewrites/reductions/combiners.h"

namespace passmill::compiler::portable::arrays {
namespace {

bool isOlder(Expr a, Expr b) { return a->id < b->id; }

void addNodes(Expr node, function_ref<size_t(Expr)> operands, DenseSet<Expr>& seen,
              SmallVector<Expr>& nodes) {
  if (!seen.insert(node).second) return;
  for (const Expr operand : ArrayRef(node->operands).take_front(operands(node)))
    addNodes(operand, operands, seen, nodes);
  nodes.push_back(node);
}

// `operands` says how many of a node's operands count.
SmallVector<Expr> nodesThrough(ArrayRef<Expr> roots, function_ref<size_t(Expr)> operands) {
  DenseSet<Expr> seen;
  SmallVector<Expr> nodes;
  for (const Expr root : roots) addNodes(root, operands, seen, nodes);
  return nodes;
}

// Nothing if it depends on the width of an index.
std::optional<int64_t> folded(Node::Kind kind, int64_t a, int64_t b) {
  if (kind == kAdd) return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
  if (kind == kMul) return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
  if (kind == kMin) return std::min(a, b);
  if (kind == kMax) return std::max(a, b);
  if (a < 0 || b <= 0) return std::nullopt;
  return kind == kDiv ? a / b : a % b;
}

}  // namespace

bool Node::usesAny(ArrayRef<Expr> variables) const {
  return llvm::any_of(variables, [&](Expr variable) { return uses(variable); });
}

bool Node::usesState() const {
  return llvm::any_of(free, [](Expr variable) { return variable->is(kState); });
}

void Node::Profile(llvm::FoldingSetNodeID& key) const {
  key.AddInteger(static_cast<unsigned>(kind));
  key.AddInteger(number);
  key.AddBoolean(any_order);
  key.AddPointer(type.getAsOpaquePointer());
  key.AddPointer(constant.getAsOpaquePointer());
  key.AddPointer(value.getAsOpaquePointer());
  key.AddPointer(buffer);
  for (const Expr part : llvm::concat<const Expr>(operands, axes, states)) key.AddPointer(part);
  if (op == nullptr) return;
  key.AddPointer(op->getName().getAsOpaquePointer());
  key.AddPointer(op->getPropertiesAsAttribute().getAsOpaquePointer());
  key.AddPointer(op->getRawDictionaryAttrs().getAsOpaquePointer());
}

std::optional<int64_t> constantOf(Expr index) {
  if (!index->is(kConstant) || !index->type.isIndex()) return std::nullopt;
  return cast<IntegerAttr>(index->constant).getInt();
}

int64_t estimateOf(Expr size) {
  constexpr int64_t kUsual = 1024;
  if (!size->is(kMul)) return constantOf(size).value_or(kUsual);
  int64_t product = 0;
  return llvm::MulOverflow(estimateOf(size->operands[0]), estimateOf(size->operands[1]), product)
             ? INT64_MAX / 2
             : product;
}

int64_t boundOf(Expr size) {
  if (size->is(kMin)) return std::min(boundOf(size->operands[0]), boundOf(size->operands[1]));
  if (size->is(kMax)) return std::max(boundOf(size->operands[0]), boundOf(size->operands[1]));
  return constantOf(size).value_or(INT32_MAX);
}

Exprs sizesOf(ArrayRef<Expr> axes) {
  return llvm::map_to_vector<4>(axes, [](Expr axis) { return axis->size; });
}

bool isSubset(ArrayRef<Expr> some, ArrayRef<Expr> all) { return without(some, all).empty(); }

Exprs without(ArrayRef<Expr> exprs, ArrayRef<Expr> removed) {
  return llvm::filter_to_vector<4>(exprs,
                                   [&](Expr one) { return !llvm::is_contained(removed, one); });
}

SmallVector<Expr> nodesOf(ArrayRef<Expr> roots, function_ref<bool(Expr)> enter) {
  return nodesThrough(roots,
                      [&](Expr node) { return !enter || enter(node) ? node->operands.size() : 0; });
}

SmallVector<Expr> unconditionalNodesOf(ArrayRef<Expr> roots) {
  return nodesThrough(roots, [](Expr node) { return node->is(kIf) ? 1 : node->operands.size(); });
}

Exprs frontierOf(ArrayRef<Expr> roots, function_ref<bool(Expr)> wanted) {
  return llvm::filter_to_vector<4>(
      nodesOf(roots, [&](Expr node) { return !wanted(node) && !node->is(kIf); }), wanted);
}

Buffer* Graph::addTemporary(Type element, ArrayRef<Expr> sizes) {
  // As docs/mlir.md promises of scratch buffers.
  constexpr uint64_t kAlignment = 256;
  return addBuffer({.kind = Buffer::Kind::kTemporary,
                    .root = {},
                    .element = element,
                    .sizes = Exprs(sizes),
                    .alignment = kAlignment});
}

Expr Graph::make(Node node) {
  llvm::FoldingSetNodeID key;
  node.Profile(key);
  void* place = nullptr;
  if (const Expr same = unique_.FindNodeOrInsertPos(key, place)) return same;

  Node& made = nodes_.emplace_back(std::move(node));
  made.SetNextInBucket(nullptr);
  made.id = nodes_.size();
  made.loads = made.is(kLoad) || made.is(kFold);
  made.free.clear();
  if (made.is(kAxis) || made.is(kState)) made.free.push_back(&made);
  for (const Expr operand : made.operands) {
    made.loads |= operand->loads;
    made.free.append(without(operand->free, made.free));
  }
  made.free = without(without(made.free, made.axes), made.states);
  llvm::sort(made.free, isOlder);
  unique_.InsertNode(&made, place);
  return &made;
}

Expr Graph::constant(TypedAttr value) {
  return make({.kind = kConstant, .type = value.getType(), .constant = value});
}

Expr Graph::axis(Expr size) {
  return make(
      {.kind = kAxis, .type = index_, .number = static_cast<int64_t>(nodes_.size()), .size = size});
}

Expr Graph::state(Type type) {
  return make({.kind = kState, .type = type, .number = static_cast<int64_t>(nodes_.size())});
}

Expr Graph::load(Buffer* buffer, ArrayRef<Expr> indices, int64_t moment) {
  return make({.kind = kLoad,
               .type = buffer->element,
               .operands = Exprs(indices),
               .number = moment,
               .buffer = buffer});
}

Operation* Graph::withoutPromises(Operation* op) {
  OwningOpRef<Operation*>& copy = copies_[op];
  if (!copy) {
    copy = op->clone();
    for (OpOperand& operand : copy.get()->getOpOperands())
      operand.set(placeholders_.addArgument(operand.get().getType(), op->getLoc()));
    dropPromises(copy.get());
  }
  return copy.get();
}

Expr Graph::arithmetic(Node::Kind kind, Expr a, Expr b) {
  // What varies least goes on the right, and a product on the left of a sum.
  const auto rank = [&](Expr operand) {
    return std::tuple(operand->is(kConstant), operand->isFixed(),
                      kind == kAdd && !operand->is(kMul) && !operand->is(kAdd));
  };
  if (kind != kDiv && kind != kRem && rank(a) > rank(b)) std::swap(a, b);
  if (const Expr simple = simplified(kind, a, b)) return simple;
  return make({.kind = kind, .type = index_, .operands = {a, b}});
}

Expr Graph::simplified(Node::Kind kind, Expr a, Expr b) {
  const std::optional<int64_t> left = constantOf(a);
  const std::optional<int64_t> right = constantOf(b);
  if (const auto both = left && right ? folded(kind, *left, *right) : std::nullopt)
    return constant(*both);
  if (kind == kMin || kind == kMax) return a == b ? a : nullptr;
  if (kind == kAdd) return simplifiedSum(a, b);
  if (right == 1) return kind == kRem ? constant(0) : a;
  if (kind == kMul) return right == 0 ? b : nullptr;

  const auto isBelow = [&](Expr place) {
    const std::optional<Exprs> digits = digitsOf(place);
    return digits && countOf(*digits) == product(b);
  };
  if (left == 0 || isBelow(a)) return kind == kDiv ? constant(0) : a;
  if (!a->is(kAdd) || !a->operands[0]->is(kMul) || a->operands[0]->operands[1] != b ||
      !isBelow(a->operands[1])) {
    return nullptr;
  }
  return kind == kDiv ? a->operands[0]->operands[0] : a->operands[1];
}

Expr Graph::simplifiedSum(Expr a, Expr b) {
  if (constantOf(b) == 0) return a;
  if (b->is(kConstant) && a->is(kAdd) && a->operands[1]->is(kConstant))
    return add(a->operands[0], add(a->operands[1], b));
  if (!a->is(kMul) || !b->is(kRem)) return nullptr;
  const Expr quotient = a->operands[0];
  const bool rejoins =
      quotient->is(kDiv) && quotient->operands == b->operands && a->operands[1] == b->operands[1];
  return rejoins ? b->operands[0] : nullptr;
}

Expr Graph::product(ArrayRef<Expr> sizes) {
  Exprs factors;
  Expr fixed = constant(1);
  for (Exprs pending(sizes); !pending.empty();) {
    const Expr size = pending.pop_back_val();
    if (size->is(kMul)) {
      pending.append(size->operands);
    } else if (size->is(kConstant)) {
      fixed = mul(fixed, size);
    } else {
      factors.push_back(size);
    }
  }
  llvm::sort(factors, isOlder);
  Expr all = constant(1);
  for (const Expr factor : factors) all = mul(all, factor);
  return mul(all, fixed);
}

Expr Graph::linearize(ArrayRef<Expr> indices, ArrayRef<Expr> sizes) {
  Expr place = constant(0);
  for (const auto [index, size] : llvm::zip_equal(indices, sizes))
    place = add(mul(place, size), index);
  return place;
}

Exprs Graph::delinearize(Expr place, ArrayRef<Expr> sizes) {
  Exprs indices(sizes.size(), constant(0));
  const size_t first =
      llvm::find_if(sizes, [](Expr size) { return constantOf(size) != 1; }) - sizes.begin();
  for (size_t dimension = sizes.size(); dimension-- > first;) {
    indices[dimension] = dimension == first ? place : rem(place, sizes[dimension]);
    place = div(place, sizes[dimension]);
  }
  return indices;
}

std::optional<Exprs> Graph::digitsOf(Expr place) {
  if (place->is(kAxis)) return Exprs{place};
  if (constantOf(place) == 0) return Exprs();
  if (!place->is(kAdd) || !place->operands[0]->is(kMul)) return std::nullopt;
  const Expr scaled = place->operands[0];
  std::optional<Exprs> high = digitsOf(scaled->operands[0]);
  const std::optional<Exprs> low = high ? digitsOf(place->operands[1]) : std::nullopt;
  if (!high || !low || countOf(*low) != product(scaled->operands[1])) return std::nullopt;
  high->append(*low);
  return high;
}

Substitution& Substitution::set(ArrayRef<Expr> from, ArrayRef<Expr> to) {
  for (const auto [old, replacement] : llvm::zip_equal(from, to)) set(old, replacement);
  return *this;
}

Expr Substitution::operator()(Expr expr) {
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  Exprs operands = (*this)(expr->operands);
  Expr result = expr;
  if (operands != expr->operands && expr->kind >= kAdd && expr->kind <= kMax) {
    result = graph_.arithmetic(expr->kind, operands[0], operands[1]);
  } else if (operands != expr->operands) {
    Node copy = *expr;
    copy.operands = std::move(operands);
    result = graph_.make(std::move(copy));
  }
  if (change_) result = change_(result);
  return done_[expr] = result;
}

Exprs Substitution::operator()(ArrayRef<Expr> exprs) {
  return llvm::map_to_vector<4>(exprs, [&](Expr expr) { return (*this)(expr); });
}

}  // namespace passmill::compiler::portable::arrays
