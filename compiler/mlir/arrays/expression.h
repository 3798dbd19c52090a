// What a loop nest computes, with the loops taken away. The sum of each row of x,
//
//   scf.parallel (%i) { scf.for %j { out[%i] += x[%i, %j] } }
//
// is the expression fold(over j, s = load(out, i), next s = addf(s, load(x, i, j))).
//
//   axis    The iterations of one loop, numbered from 0. It has a size.
//   state   A value that a loop carries from one iteration to the next.
//   fold    What a state is after the last iteration. It binds its axes and states.
//   free    The axes and states that an expression depends on, and does not bind.
//
// Expressions never change, and equal ones are one object. So fusing two nests, tiling and
// unrolling are all substitutions for axes, and what the copies share is computed once.
#pragma once

#include <llvm/ADT/FoldingSet.h>

#include <deque>

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable::arrays {

struct Node;
using Expr = const Node*;
using Exprs = SmallVector<Expr, 4>;

// An array in global memory.
struct Buffer {
  enum class Kind : uint8_t { kArgument, kConstant, kTemporary };

  Kind kind;
  // Null for a temporary that the function did not have.
  Value root;
  Type element;
  Exprs sizes;
  // Empty if the rows follow each other.
  Exprs strides = {};
  Expr offset = nullptr;
  // In bytes. 0 if only the element's is known.
  uint64_t alignment = 0;
  // Of a constant.
  ElementsAttr contents = {};
  // Code that is no nest uses it, so it must hold what the function says, when it says so.
  bool pinned = false;
};

struct Node : llvm::FoldingSetNode {
  enum class Kind : uint8_t {
    kConstant,
    // A scalar argument of the function.
    kArgument,
    // Of an argument's extract_strided_metadata, the result with this number.
    kLayout,
    // One of the kernel that is being written.
    kValue,
    kAxis,
    kState,
    // These are on indices. Division is unsigned, and the extremes are signed.
    kAdd,
    kMul,
    kDiv,
    kRem,
    kMin,
    kMax,
    // The result with this number of an operation like `op`.
    kOp,
    // A condition and two values, of which only one may be computed.
    kIf,
    // The operands are indices. While a loop is being read, the number says when it is made.
    kLoad,
    // The operands are the states' first values, then their next ones. It gives the first state.
    kFold,
  };

  Kind kind;
  Type type;
  Exprs operands = {};
  int64_t number = 0;
  TypedAttr constant = {};
  Value value = {};
  Operation* op = nullptr;
  Buffer* buffer = nullptr;
  // Of an axis.
  Expr size = nullptr;
  // Of a fold. The last axis is the innermost loop.
  Exprs axes = {};
  Exprs states = {};
  bool any_order = false;

  // The graph fills these in.
  unsigned id = 0;
  Exprs free = {};
  bool loads = false;

  [[nodiscard]] bool is(Kind other) const { return kind == other; }
  [[nodiscard]] bool uses(Expr variable) const { return llvm::is_contained(free, variable); }
  [[nodiscard]] bool usesAny(ArrayRef<Expr> variables) const;
  [[nodiscard]] bool usesState() const;
  // It follows from the function's scalars and shapes.
  [[nodiscard]] bool isFixed() const { return free.empty() && !loads; }
  [[nodiscard]] ArrayRef<Expr> initials() const {
    return ArrayRef(operands).take_front(states.size());
  }
  [[nodiscard]] ArrayRef<Expr> updates() const {
    return ArrayRef(operands).take_back(states.size());
  }

  void Profile(llvm::FoldingSetNodeID& key) const;  // NOLINT(readability-identifier-naming)
};
using enum Node::Kind;

std::optional<int64_t> constantOf(Expr index);
// For choices that only speed depends on. A size that the caller decides counts as 1,024.
int64_t estimateOf(Expr size);
// The most that it can be.
int64_t boundOf(Expr size);
Exprs sizesOf(ArrayRef<Expr> axes);

bool isSubset(ArrayRef<Expr> some, ArrayRef<Expr> all);
inline bool isSameSet(ArrayRef<Expr> a, ArrayRef<Expr> b) {
  return isSubset(a, b) && isSubset(b, a);
}
Exprs without(ArrayRef<Expr> exprs, ArrayRef<Expr> removed);

// The roots and all that they are made of, each once, and operands first. It does not go below a
// node for which `enter` is false.
SmallVector<Expr> nodesOf(ArrayRef<Expr> roots, function_ref<bool(Expr)> enter = nullptr);
// The same, without what is in the branches of a condition.
SmallVector<Expr> unconditionalNodesOf(ArrayRef<Expr> roots);
// The largest parts of the roots that are `wanted`. It does not look into a condition.
Exprs frontierOf(ArrayRef<Expr> roots, function_ref<bool(Expr)> wanted);

// Owns the expressions and buffers of one function, and simplifies index arithmetic as it is made.
class Graph {
 public:
  explicit Graph(MLIRContext* context) : index_(IndexType::get(context)) {}

  Buffer* addBuffer(Buffer buffer) { return &buffers_.emplace_back(std::move(buffer)); }
  [[nodiscard]] const std::deque<Buffer>& buffers() const { return buffers_; }
  Buffer* addTemporary(Type element, ArrayRef<Expr> sizes);

  Expr make(Node node);
  Expr constant(TypedAttr value);
  Expr constant(int64_t index) { return constant(IntegerAttr::get(index_, index)); }
  Expr known(Value value) {
    return make({.kind = kValue, .type = value.getType(), .value = value});
  }
  // Each is new.
  Expr axis(Expr size);
  Expr state(Type type);
  Expr load(Buffer* buffer, ArrayRef<Expr> indices, int64_t moment = 0);

  // A copy for a kOp to refer to. combiners.h says which promises go.
  Operation* withoutPromises(Operation* op);

  Expr add(Expr a, Expr b) { return arithmetic(kAdd, a, b); }
  Expr mul(Expr a, Expr b) { return arithmetic(kMul, a, b); }
  Expr div(Expr a, Expr b) { return arithmetic(kDiv, a, b); }
  Expr rem(Expr a, Expr b) { return arithmetic(kRem, a, b); }
  Expr min(Expr a, Expr b) { return arithmetic(kMin, a, b); }
  Expr max(Expr a, Expr b) { return arithmetic(kMax, a, b); }
  Expr add(Expr a, int64_t b) { return add(a, constant(b)); }
  Expr mul(Expr a, int64_t b) { return mul(a, constant(b)); }
  Expr div(Expr a, int64_t b) { return div(a, constant(b)); }
  Expr rem(Expr a, int64_t b) { return rem(a, constant(b)); }
  Expr sub(Expr a, Expr b) { return a == b ? constant(0) : add(a, mul(b, -1)); }
  Expr ceilDiv(Expr a, int64_t b) { return div(add(a, b - 1), b); }
  Expr arithmetic(Node::Kind kind, Expr a, Expr b);

  // The same factors give the same expression, in any order and grouping.
  Expr product(ArrayRef<Expr> sizes);
  Expr countOf(ArrayRef<Expr> axes) { return product(sizesOf(axes)); }
  // From indices to their place in row-major order, and back.
  Expr linearize(ArrayRef<Expr> indices, ArrayRef<Expr> sizes);
  Exprs delinearize(Expr place, ArrayRef<Expr> sizes);
  // The axes of which `place` is the linearization, if it is one.
  std::optional<Exprs> digitsOf(Expr place);

 private:
  Expr simplified(Node::Kind kind, Expr a, Expr b);
  Expr simplifiedSum(Expr a, Expr b);

  Type index_;
  std::deque<Node> nodes_;
  llvm::FoldingSet<Node> unique_;
  std::deque<Buffer> buffers_;
  // Its arguments are the copies' operands.
  Block placeholders_;
  DenseMap<Operation*, OwningOpRef<Operation*>> copies_;
};

// Replaces expressions by others, inside any. `change` sees each node with its operands already
// replaced, and returns it or what is to stand for it.
class Substitution {
 public:
  explicit Substitution(Graph& graph, std::function<Expr(Expr)> change = nullptr)
      : graph_(graph), change_(std::move(change)) {}

  // Before anything is replaced that contains `from`.
  Substitution& set(Expr from, Expr to) {
    done_[from] = to;
    return *this;
  }
  Substitution& set(ArrayRef<Expr> from, ArrayRef<Expr> to);

  Expr operator()(Expr expr);
  Exprs operator()(ArrayRef<Expr> exprs);

 private:
  Graph& graph_;
  std::function<Expr(Expr)> change_;
  DenseMap<Expr, Expr> done_;
};

}  // namespace passmill::compiler::portable::arrays
