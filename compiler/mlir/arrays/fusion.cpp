// First each store that sets a whole buffer gets a buffer of its own, so that no value is lost to a
// later one. Then the nests are visited from the last to the first. By then, all that reads a
// nest's results has its final form, and the nest is one of these:
//
//   dropped   Nothing reads it.
//   inlined   Each load of its results is replaced by the expression that was stored.
//   merged    The same, in the first nest that reads its results or its inputs. That one takes over
//             its stores too, since others need them.
//   kept      It becomes a kernel.
//
// Either way its loads happen later than they did, so nothing in between may write what they read.
#include "compiler/mlir/arrays/fusion.h"

#include "compiler/mlir/arrays/reductions.h"

namespace passmill::compiler::portable::arrays {
namespace {

// These bound a kernel's registers, its arguments and the time to compile it.
constexpr size_t kMaxNodes = 1000;
constexpr size_t kMaxLoads = 32;
constexpr size_t kMaxBuffers = 16;

using Buffers = llvm::SmallSetVector<Buffer*, 4>;

Buffers readBy(const Nest& nest) {
  Buffers read;
  for (const Expr load : nest.all(kLoad)) read.insert(load->buffer);
  return read;
}

// With the only store to its buffer in the nest.
bool replacesContents(Graph& graph, const Nest& nest, const Store& store) {
  const auto isSame = [&](const Store& other) { return other.buffer == store.buffer; };
  return llvm::count_if(nest.stores, isSame) == 1 && covers(graph, store);
}

void giveEachValueABuffer(Graph& graph, std::vector<Step>& steps) {
  DenseMap<Buffer*, const Step*> last;
  for (const Step& step : steps) {
    for (const Store& store : step.nest.stores) {
      if (replacesContents(graph, step.nest, store)) last[store.buffer] = &step;
    }
  }
  DenseMap<Buffer*, Buffer*> current;
  for (Step& step : steps) {
    Substitution rename(graph, [&](Expr node) {
      Buffer* now = node->is(kLoad) ? current.lookup(node->buffer) : nullptr;
      return now != nullptr ? graph.load(now, node->operands) : node;
    });
    const Nest original = std::exchange(step.nest, step.nest.replaced(rename));
    for (auto [store, old] : llvm::zip(step.nest.stores, original.stores)) {
      Buffer* named = old.buffer;
      if (!named->pinned && replacesContents(graph, original, old)) {
        current[named] =
            last.lookup(named) == &step ? named : graph.addTemporary(named->element, named->sizes);
      }
      store.buffer = current.lookup_or(named, named);
    }
  }
}

// It costs about as much to compute as to load.
bool isTrivial(const Nest& nest) {
  const auto computes = [](Expr node) {
    const bool pads = node->is(kIf) && !node->operands.front()->loads;
    return node->loads && !node->is(kLoad) && !pads && !isa_and_present<CastOpInterface>(node->op);
  };
  return nest.all(kLoad).size() <= nest.stores.size() &&
         llvm::none_of(nodesOf(nest.roots()), computes);
}

// Such as the unpacking of quantized weights, which is worth repeating for each tile of a product.
bool isCheapFunctionOfInputs(const Nest& nest) {
  constexpr int kMaxOperations = 8;
  int operations = 0;
  for (const Expr node : nodesOf(nest.roots())) {
    if (node->is(kFold) || (node->is(kLoad) && node->buffer->kind == Buffer::Kind::kTemporary))
      return false;
    if (node->is(kOp) && node->loads)
      operations += isa<math::MathDialect>(node->op->getDialect()) ? kMaxOperations + 1 : 1;
  }
  return operations <= kMaxOperations;
}

class Fuser {
 public:
  Fuser(Graph& graph, std::vector<Step>& steps) : graph_(graph), steps_(steps) {
    for (const Step& step : steps) reads_.push_back(readBy(step.nest));
  }

  void visit(size_t at) {
    const Nest& nest = steps_[at].nest;
    dropDeadStores(at);
    if (nest.stores.empty()) return;
    SmallVector<size_t> readers;
    for (size_t later = at + 1; later < steps_.size(); ++later) {
      if (readsResultOf(later, nest)) readers.push_back(later);
    }
    const auto isNeeded = [&](const Store& store) { return mustBeStored(store, at); };
    if (isTrivial(nest) || (readers.size() == 1 && llvm::none_of(nest.stores, isNeeded))) {
      for (const size_t reader : readers) tryInlining(at, reader);
      dropDeadStores(at);
    }
    if (!nest.stores.empty()) tryMerging(at);
  }

 private:
  void set(size_t at, Nest nest) {
    reads_[at] = readBy(nest);
    steps_[at].nest = std::move(nest);
  }

  bool reads(size_t at, Buffer* buffer) const {
    return steps_[at].opaque ? buffer->pinned : reads_[at].contains(buffer);
  }
  bool writes(size_t at, Buffer* buffer) const {
    return steps_[at].opaque ? buffer->pinned && buffer->kind != Buffer::Kind::kConstant
                             : steps_[at].nest.writes(buffer);
  }
  bool readsResultOf(size_t at, const Nest& nest) const {
    return llvm::any_of(nest.stores, [&](const Store& store) { return reads(at, store.buffer); });
  }

  // Even if no nest loaded it.
  bool mustBeStored(const Store& store, size_t at) const {
    return store.buffer->kind == Buffer::Kind::kArgument || store.buffer->pinned ||
           llvm::any_of(llvm::seq(at + 1, steps_.size()),
                        [&](size_t later) { return writes(later, store.buffer); });
  }

  void dropDeadStores(size_t at) {
    Nest nest = steps_[at].nest;
    llvm::erase_if(nest.stores, [&](const Store& store) {
      return store.buffer->kind == Buffer::Kind::kTemporary && !store.buffer->pinned &&
             llvm::none_of(llvm::seq(at + 1, steps_.size()),
                           [&](size_t later) { return reads(later, store.buffer); });
    });
    if (nest.stores.size() != steps_[at].nest.stores.size()) set(at, std::move(nest));
  }

  // Whether what the nest reads and writes is as it left it, up to the start of step `to`.
  bool staysValid(size_t from, size_t to) const {
    Buffers used = reads_[from];
    for (const Store& store : steps_[from].nest.stores) used.insert(store.buffer);
    return llvm::none_of(llvm::seq(from + 1, to), [&](size_t between) {
      return llvm::any_of(used, [&](Buffer* buffer) { return writes(between, buffer); });
    });
  }

  // The reader, with the producer's expressions for the loads of its results.
  std::optional<Nest> inlined(const Nest& producer, const Nest& reader) {
    bool whole = true;
    Substitution forward(graph_, [&](Expr node) {
      const auto* store = llvm::find_if(
          producer.stores, [&](const Store& each) { return each.buffer == node->buffer; });
      if (store == producer.stores.end()) return node;
      whole = whole && replacesContents(graph_, producer, *store);
      if (!whole) return node;
      const Exprs point = pointOf(graph_, *store, node->operands);
      return Substitution(graph_).set(store->domain, point)(store->value);
    });
    Nest fused = reader.replaced(forward);
    if (!whole) return std::nullopt;
    return fused;
  }

  // Whether all the folds are for the same rows, so that none is computed more often than before.
  bool suitsFolds(const Nest& producer, const Nest& fused) {
    const Exprs folds = fused.all(kFold);
    const Exprs outer = fused.outerAxes();
    const Expr rows = graph_.countOf(outer);
    const Expr had = graph_.countOf(producer.outerAxes());
    const bool has_more =
        rows != had && constantOf(rows).value_or(INT64_MAX) > constantOf(had).value_or(0);
    if (!producer.all(kFold).empty() && has_more) return false;
    const bool alone = folds.size() == 1 && !fused.hasInnerStores();
    return llvm::all_of(folds, [&](Expr fold) {
      return isSameSet(fold->free, outer) && (alone || !Contraction::match(graph_, fold));
    });
  }

  // A row has one block at most, so a few long rows are better off in several kernels.
  bool hasEnoughRows(const Nest& fused) {
    constexpr int64_t kFewRows = 16;
    constexpr int64_t kLongRow = 1 << 16;
    const Exprs outer = fused.outerAxes();
    const int64_t rows = estimateOf(graph_.countOf(outer));
    return rows >= kFewRows || llvm::all_of(fused.stores, [&](const Store& store) {
             const Expr length = graph_.countOf(without(store.domain, outer));
             return rows > 1 ? estimateOf(length) <= 4 * kLongRow
                             : constantOf(length).value_or(INT64_MAX) <= kLongRow;
           });
  }

  // A product evaluates its operands once for each tile of results.
  bool burdensProduct(const Nest& producer, const Nest& reader) {
    const Exprs folds = reader.all(kFold);
    if (folds.size() != 1 || !Contraction::match(graph_, folds.front()) || isTrivial(producer) ||
        isCheapFunctionOfInputs(producer)) {
      return false;
    }
    return llvm::any_of(nodesOf(folds.front()->updates()),
                        [&](Expr node) { return producer.writes(node->buffer); });
  }

  static bool isSmallEnough(const Nest& reader, const Nest& fused) {
    const auto measure = [](const Nest& nest) {
      return std::array{nodesOf(nest.roots()).size(), nest.all(kLoad).size(),
                        nest.buffers().size()};
    };
    const auto [nodes, loads, buffers] = measure(fused);
    const auto [had_nodes, had_loads, had_buffers] = measure(reader);
    return nodes <= std::max(kMaxNodes, had_nodes) && loads <= std::max(kMaxLoads, had_loads) &&
           buffers <= std::max(kMaxBuffers, had_buffers);
  }

  bool isBetter(const Nest& producer, const Nest& reader, const Nest& fused, bool reshapes) {
    return canBeKernel(fused) && isSmallEnough(reader, fused) &&
           !burdensProduct(producer, reader) &&
           (!reshapes || (suitsFolds(producer, fused) && hasEnoughRows(fused)));
  }

  void tryInlining(size_t from, size_t to) {
    const Nest& producer = steps_[from].nest;
    const Nest& reader = steps_[to].nest;
    // One that works in place has overwritten its own input, unless its stores go too.
    if (steps_[to].opaque || readsResultOf(from, producer) || !staysValid(from, to)) return;
    std::optional<Nest> fused = inlined(producer, reader);
    if (fused && isBetter(producer, reader, *fused, !producer.all(kFold).empty()))
      set(to, *std::move(fused));
  }

  // The store's axes, in the order of its buffer's dimensions where that is clear.
  Exprs orderedDomain(const Store& store) {
    const std::optional<Exprs> digits =
        graph_.digitsOf(graph_.linearize(store.indices, store.buffer->sizes));
    const bool clear =
        digits && digits->size() == store.domain.size() && isSameSet(*digits, store.domain);
    return clear ? *digits : store.domain;
  }

  // For each axis of `own`, one of the same size in `theirs`, or itself. No two get the same.
  Exprs matchAxes(const Store& own, const Store& theirs, const Nest& reader) {
    for (const Expr load : reader.all(kLoad)) {
      if (load->buffer != own.buffer) continue;
      const Exprs point = pointOf(graph_, own, load->operands);
      if (isSubset(point, theirs.domain) && sizesOf(point) == sizesOf(own.domain) &&
          llvm::SmallPtrSet<Expr, 4>(point.begin(), point.end()).size() == point.size()) {
        return point;
      }
    }
    Substitution leading(graph_);
    const Exprs ours = orderedDomain(own);
    const Exprs others = orderedDomain(theirs);
    for (const auto [axis, other] : llvm::zip(ours, others)) {
      if (axis->size != other->size) break;
      leading.set(axis, other);
    }
    return leading(own.domain);
  }

  // The first later nest that shares a buffer with this one, if this one can wait for it.
  std::optional<size_t> partnerOf(size_t from) const {
    const Nest& nest = steps_[from].nest;
    for (size_t to = from + 1; to < steps_.size(); ++to) {
      const auto isRead = [&](Buffer* buffer) { return reads_[to].contains(buffer); };
      if (!readsResultOf(to, nest) && llvm::none_of(reads_[from], isRead)) continue;
      const auto isWritten = [&](const Store& store) { return writes(to, store.buffer); };
      if (steps_[to].opaque || llvm::any_of(nest.stores, isWritten) || !staysValid(from, to)) break;
      return to;
    }
    return std::nullopt;
  }

  void tryMerging(size_t from) {
    const Nest& producer = steps_[from].nest;
    const std::optional<size_t> to = partnerOf(from);
    if (!to) return;
    const Nest& reader = steps_[*to].nest;
    std::optional<Nest> fused = inlined(producer, reader);
    if (!fused) return;
    const auto widest = [](const Nest& nest) -> const Store& {
      return *std::ranges::max_element(nest.stores, {},
                                       [](const Store& store) { return store.domain.size(); });
    };
    const Store& own = widest(producer);
    Substitution rename(graph_);
    rename.set(own.domain, matchAxes(own, widest(reader), reader));
    for (const Store& store : producer.stores)
      fused->stores.emplace_back(store.replaced(rename)).domain = rename(store.domain);
    // Stores that share no axis would all be made by one block.
    const bool shares =
        !fused->outerAxes().empty() || own.domain.empty() || !fused->all(kFold).empty();
    if (!shares || !isBetter(producer, reader, *fused, /*reshapes=*/true)) return;
    set(*to, *std::move(fused));
    set(from, {producer.place});
    dropDeadStores(*to);
  }

  Graph& graph_;
  std::vector<Step>& steps_;
  std::vector<Buffers> reads_;
};

}  // namespace

bool fuseNests(Graph& graph, std::vector<Step>& steps) {
  const std::vector<Step> before = steps;
  giveEachValueABuffer(graph, steps);
  Fuser fuser(graph, steps);
  for (size_t at = steps.size(); at-- > 0;) fuser.visit(at);
  return !std::ranges::equal(
      before, steps, [](const Step& a, const Step& b) { return a.nest.stores == b.nest.stores; });
}

}  // namespace passmill::compiler::portable::arrays
