#include "compiler/mlir/arrays/reading/loops.h"

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/arrays/evaluator.h"

namespace passmill::compiler::portable::arrays {
namespace {

Expr loadOf(Graph& graph, const Element& element) {
  const auto same = dyn_cast_or_null<SplatElementsAttr>(element.buffer->contents);
  if (same) return graph.constant(same.getSplatValue<TypedAttr>());
  return graph.load(element.buffer, element.indices);
}

// Whether the index is the axis times a constant, plus what depends on none of `inner`.
bool stepsWith(Expr index, Expr axis, ArrayRef<Expr> inner) {
  if (index == axis) return true;
  if (index->is(kMul)) {
    // So small that the product does not wrap.
    const int64_t factor = constantOf(index->operands[1]).value_or(0);
    return factor != 0 && llvm::isInt<32>(factor) && stepsWith(index->operands[0], axis, inner);
  }
  if (!index->is(kAdd)) return false;
  const bool first = index->operands[0]->uses(axis);
  const Expr rest = index->operands[first ? 1 : 0];
  return !rest->uses(axis) && !rest->usesAny(inner) && !rest->usesState() && !rest->loads &&
         stepsWith(index->operands[first ? 0 : 1], axis, inner);
}

// What a loop carries, in iteration arguments or in memory.
struct Carried {
  Exprs states;
  Exprs initials;
  Exprs updates;
  Exprs axes;
  bool any_order = false;

  [[nodiscard]] size_t placeOf(Expr state) const {
    return llvm::find(states, state) - states.begin();
  }
};

// One fold over two nested loops, if the outer one only passes its states through the inner one.
Expr joinedFold(Graph& graph, const Carried& outer, size_t wanted) {
  const Expr inner = outer.updates[wanted];
  if (!inner->is(kFold) || inner->initials().front() != outer.states[wanted]) return nullptr;
  Node joined = *inner;
  for (const auto [index, state] : llvm::enumerate(inner->states)) {
    const size_t place = outer.placeOf(inner->initials()[index]);
    if (place == outer.states.size() || !outer.updates[place]->is(kFold) ||
        outer.updates[place]->states.front() != state ||
        inner->updates()[index]->usesAny(outer.states)) {
      return nullptr;
    }
    joined.operands[index] = outer.initials[place];
  }
  joined.axes.insert(joined.axes.begin(), outer.axes.begin(), outer.axes.end());
  joined.any_order &= outer.any_order;
  return graph.make(std::move(joined));
}

// It has only the states that the wanted one needs.
Expr foldOf(Graph& graph, const Carried& loop, size_t wanted) {
  if (loop.axes.empty())
    return Substitution(graph).set(loop.states, loop.initials)(loop.updates[wanted]);
  if (constantOf(graph.countOf(loop.axes)) == 0) return loop.initials[wanted];
  if (const Expr joined = joinedFold(graph, loop, wanted)) return joined;
  Node fold = {.kind = kFold,
               .type = loop.states[wanted]->type,
               .axes = loop.axes,
               .states = {loop.states[wanted]},
               .any_order = loop.any_order};
  Exprs updates;
  while (updates.size() < fold.states.size()) {
    const size_t place = loop.placeOf(fold.states[updates.size()]);
    fold.operands.push_back(loop.initials[place]);
    updates.push_back(loop.updates[place]);
    for (const Expr state : without(loop.states, fold.states)) {
      if (updates.back()->uses(state)) fold.states.push_back(state);
    }
  }
  fold.operands.append(updates);
  return graph.make(std::move(fold));
}

class LoopReader {
 public:
  LoopReader(Graph& graph, Values& values, Operation* top, unsigned index_bits)
      : graph_(graph), values_(values), top_(top), index_bits_(index_bits) {
    top->walk([&](memref::StoreOp store) { written_.insert(rootOf(store.getMemRef())); });
  }

  std::optional<Nest> read() {
    Body whole;
    if (!run(top_, whole)) return std::nullopt;
    Nest nest = {.place = top_, .stores = std::move(whole.stores)};
    llvm::erase_if(nest.stores, [&](const Store& store) {
      return llvm::any_of(store.domain, [](Expr axis) { return constantOf(axis->size) == 0; });
    });
    if (!canBeKernel(nest) || !canBeNumbered(nest)) return std::nullopt;
    return nest;
  }

 private:
  // One iteration of a loop. A load with its moment reads what memory held when it began.
  struct Body {
    int64_t moment = 0;
    SmallVector<Store, 1> stores;
  };

  // A kernel numbers the points of each store and of each fold with one index.
  [[nodiscard]] bool canBeNumbered(const Nest& nest) const {
    SmallVector<ArrayRef<Expr>> accesses;
    SmallVector<ArrayRef<Expr>> domains;
    for (const Expr load : nest.all(kLoad)) accesses.push_back(load->operands);
    for (const Expr fold : nest.all(kFold)) domains.push_back(fold->axes);
    for (const Store& store : nest.stores) {
      accesses.push_back(store.indices);
      domains.push_back(store.domain);
    }
    return llvm::all_of(domains, [&](ArrayRef<Expr> axes) {
      // With room for a block's threads to step past the end.
      const double limit = 0.99 * static_cast<double>(llvm::maxIntN(index_bits_));
      double count = 1;
      bool known = true;
      for (const Expr size : sizesOf(axes)) {
        count *= static_cast<double>(constantOf(size).value_or(1));
        known &= size->is(kConstant);
      }
      if (count > limit) return false;
      return known || index_bits_ == 64 || llvm::any_of(accesses, [&](ArrayRef<Expr> indices) {
               Exprs digits;
               for (const Expr index : indices) digits.append(index->free);
               return isSubset(axes, digits);
             });
    });
  }

  bool run(Block& block, Body& body) {
    return llvm::all_of(block.without_terminator(), [&](Operation& op) { return run(&op, body); });
  }

  bool run(Operation* any, Body& body) {
    return llvm::TypeSwitch<Operation*, bool>(any)
        .Case([&](memref::LoadOp op) {
          const std::optional<Element> element = values_.locate(op.getMemRef(), op.getIndices());
          const Expr value = element ? load(*element, body) : nullptr;
          values_.define(op, value);
          return value != nullptr;
        })
        .Case([&](memref::StoreOp op) {
          const std::optional<Element> element = values_.locate(op.getMemRef(), op.getIndices());
          const Expr value = values_.of(op.getValue());
          return element && value != nullptr && element->buffer->kind != Buffer::Kind::kConstant &&
                 store({element->buffer, element->indices, value}, body);
        })
        .Case([&](scf::IfOp op) { return runBranch(op, body); })
        .Case<scf::ForOp, scf::ParallelOp, scf::ForallOp>(
            [&](LoopLikeOpInterface op) { return runLoop(op, body); })
        .Default(Values::isPlain);
  }

  Expr load(const Element& element, const Body& body) {
    if (!written_.contains(element.buffer->root)) return loadOf(graph_, element);
    for (const Store& store : llvm::reverse(body.stores)) {
      if (store.buffer != element.buffer) continue;
      return store.domain.empty() && store.indices == element.indices ? store.value : nullptr;
    }
    return graph_.load(element.buffer, element.indices, body.moment);
  }

  // Two stores to one buffer stay in order only if one thread makes both.
  static bool store(Store store, Body& body) {
    llvm::erase_if(body.stores, [&](const Store& old) {
      return old.buffer == store.buffer && old.indices == store.indices && old.domain.empty() &&
             store.domain.empty();
    });
    const bool ordered = llvm::all_of(body.stores, [&](const Store& old) {
      return old.buffer != store.buffer || old.domain == store.domain;
    });
    body.stores.push_back(std::move(store));
    return ordered;
  }

  bool runBranch(scf::IfOp op, Body& body) {
    const Expr condition = values_.of(Value(op.getCondition()));
    if (condition == nullptr || op.getNumResults() == 0 ||
        op.walk([](memref::StoreOp) { return WalkResult::interrupt(); }).wasInterrupted() ||
        !run(*op.thenBlock(), body) || !run(*op.elseBlock(), body)) {
      return false;
    }
    const std::optional<Exprs> then = values_.of(op.thenYield().getOperands());
    const std::optional<Exprs> otherwise = values_.of(op.elseYield().getOperands());
    if (!then || !otherwise) return false;
    for (const auto [result, a, b] : llvm::zip(op.getResults(), *then, *otherwise)) {
      values_.define(result,
                     graph_.make({.kind = kIf, .type = a->type, .operands = {condition, a, b}}));
    }
    return true;
  }

  // Defines the loop's variables. One with a single value gets no axis.
  std::optional<Exprs> axesOf(LoopLikeOpInterface loop) {
    const auto variables = loop.getLoopInductionVars();
    const auto lower = loop.getLoopLowerBounds();
    const auto upper = loop.getLoopUpperBounds();
    const auto steps = loop.getLoopSteps();
    auto counted = dyn_cast<scf::ForOp>(*loop);
    if (!variables || !lower || !upper || !steps || (counted && counted.getUnsignedCmp()))
      return std::nullopt;
    Exprs axes;
    for (const auto [variable, from, to, by] : llvm::zip(*variables, *lower, *upper, *steps)) {
      const Expr first = values_.of(from);
      Expr end = values_.of(to);
      const int64_t step = getConstantIntValue(by).value_or(0);
      if (!variable.getType().isIndex() || first == nullptr || end == nullptr || step <= 0 ||
          step > UINT16_MAX) {
        return std::nullopt;
      }
      if (constantOf(first) != 0 || !values_.isSize(end)) end = graph_.max(end, first);
      const Expr span = graph_.sub(end, first);
      // A span that may be past the signed numbers is left to a pass that counts without a sign.
      if (constantOf(span).value_or(0) < 0 ||
          (step > 1 && !span->is(kConstant) && !values_.isSize(end)))
        return std::nullopt;
      const Expr size = graph_.ceilDiv(span, step);
      if (!isPlannable(size, index_bits_)) return std::nullopt;
      const Expr iteration =
          constantOf(size) == 1 ? graph_.constant(0) : axes.emplace_back(graph_.axis(size));
      values_.define(variable, graph_.add(graph_.mul(iteration, step), first));
    }
    return axes;
  }

  // Runs the body, and notes what the loop's results are made of.
  bool runBody(LoopLikeOpInterface loop, Body& body, Carried& carried) {
    auto parallel = dyn_cast<scf::ParallelOp>(*loop);
    const std::optional<Exprs> initials =
        values_.of(ValueRange(parallel ? parallel.getInitVals() : loop.getInits()));
    if (!initials) return false;
    carried.initials = *initials;
    for (const Expr initial : *initials) carried.states.push_back(graph_.state(initial->type));
    Block& block = loop->getRegion(0).front();
    if (auto counted = dyn_cast<scf::ForOp>(*loop)) {
      for (const auto [argument, state] : llvm::zip(counted.getRegionIterArgs(), carried.states))
        values_.define(argument, state);
    }
    if (!run(block, body)) return false;
    const std::optional<Exprs> given = values_.of(block.getTerminator()->getOperands());
    if (!given) return false;
    carried.updates = *given;
    if (!parallel) return true;
    for (auto [combiner, state, update] :
         llvm::zip(block.getTerminator()->getRegions(), carried.states, carried.updates)) {
      values_.define(combiner.getArgument(0), state);
      values_.define(combiner.getArgument(1), update);
      if (!llvm::all_of(combiner.front().without_terminator(),
                        [](Operation& op) { return Values::isPlain(&op); })) {
        return false;
      }
      update = values_.of(combiner.front().back().getOperand(0));
    }
    return !llvm::is_contained(carried.updates, nullptr);
  }

  // Whether the iterations of a sequential loop keep to their own elements, or all to the same.
  static bool isSeparable(const Store& store, const Body& body, Expr axis, ArrayRef<Expr> loads) {
    const auto isOwn = [&](Expr load) {
      return load->buffer != store.buffer || load->operands == store.indices;
    };
    const auto isSame = [&](const Store& other) { return other.buffer == store.buffer; };
    if (!llvm::all_of(loads, isOwn) || llvm::count_if(body.stores, isSame) > 1 ||
        !hasDistinctElements(store.buffer->root)) {
      return false;
    }
    const auto varies = [&](Expr index) {
      return index->uses(axis) || index->usesState() || index->loads;
    };
    return llvm::none_of(store.indices, varies) || llvm::any_of(store.indices, [&](Expr index) {
             return stepsWith(index, axis, store.domain);
           });
  }

  bool runLoop(LoopLikeOpInterface loop, Body& outer) {
    const std::optional<Exprs> axes = axesOf(loop);
    if (!axes) return false;
    const bool sequential = isa<scf::ForOp>(loop) && !axes->empty();
    Carried carried;
    carried.axes = *axes;
    carried.any_order = !sequential || loop->hasAttr(kAnyOrderAttribute);
    Body body = {.moment = ++moments_, .stores = {}};
    if (!runBody(loop, body, carried)) return false;

    Exprs roots = Nest{top_, body.stores}.roots();
    roots.append(carried.updates);
    const Exprs loads = llvm::filter_to_vector<4>(
        nodesOf(roots), [&](Expr node) { return node->is(kLoad) && node->number == body.moment; });
    bool readable = true;
    Substitution outward(graph_, [&](Expr node) {
      if (!node->is(kLoad) || node->number != body.moment) return node;
      const Expr before = load({node->buffer, node->operands}, outer);
      readable &= before != nullptr;
      return before != nullptr ? before : node;
    });
    SmallVector<Store*> accumulated;
    for (Store& store : body.stores) {
      if (sequential && !isSeparable(store, body, axes->front(), loads)) return false;
      if (!sequential || llvm::any_of(store.indices, [&](Expr i) { return i->usesAny(*axes); })) {
        store.domain.insert(store.domain.begin(), axes->begin(), axes->end());
        continue;
      }
      accumulated.push_back(&store);
      carried.states.push_back(graph_.state(store.value->type));
      carried.initials.push_back(load({store.buffer, store.indices}, outer));
      carried.updates.push_back(store.value);
      outward.set(graph_.load(store.buffer, store.indices, body.moment), carried.states.back());
    }
    if (llvm::is_contained(carried.initials, nullptr)) return false;
    carried.updates = outward(carried.updates);
    for (Store& store : body.stores) store = store.replaced(outward);

    size_t next = 0;
    for (const Value result : loop->getResults())
      values_.define(result, foldOf(graph_, carried, next++));
    for (Store* store : accumulated) store->value = foldOf(graph_, carried, next++);
    return readable &&
           llvm::all_of(body.stores, [&](Store& each) { return store(std::move(each), outer); });
  }

  Graph& graph_;
  Values& values_;
  Operation* top_;
  unsigned index_bits_;
  DenseSet<Value> written_;
  int64_t moments_ = 0;
};

}  // namespace

std::optional<Nest> readNest(Graph& graph, Values& values, Operation* op, unsigned index_bits) {
  return LoopReader(graph, values, op, index_bits).read();
}

std::optional<Nest> readScalar(Graph& graph, Values& values, memref::LoadOp load) {
  const std::optional<Element> element = values.locate(load.getMemRef(), load.getIndices());
  if (!element) return std::nullopt;
  Buffer* copy = graph.addTemporary(load.getType(), {});
  values.define(load, graph.load(copy, {}));
  return Nest{.place = load, .stores = {{copy, {}, loadOf(graph, *element)}}};
}

}  // namespace passmill::compiler::portable::arrays
