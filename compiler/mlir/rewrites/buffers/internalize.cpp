// In each dimension, an index is an origin, which depends only on the owner's ids and on arguments,
// plus a place. If all accesses have the same origin and their places are bounded, those are a
// tile.
#include "compiler/mlir/rewrites/buffers/internalize.h"

#include <mlir/IR/Dominance.h>

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

constexpr int64_t kMaxPrivateElements = 64;
constexpr int kMaxComparisonDepth = 10;

int64_t bytesOfElement(Type buffer) {
  const Type element = getElementTypeOrSelf(buffer);
  const auto vector = dyn_cast<VectorType>(element);
  const Type scalar = getElementTypeOrSelf(element);
  const uint64_t bits = scalar.isIntOrFloat() ? scalar.getIntOrFloatBitWidth() : 64;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(bits, 8) * (vector ? vector.getNumElements() : 1)));
}

// Whether they are computed in the same way from the same values.
bool same(Value a, Value b, int depth = kMaxComparisonDepth) {
  if (a == b) return true;
  Operation* first = a.getDefiningOp();
  Operation* second = b.getDefiningOp();
  return depth > 0 && first != nullptr && second != nullptr && first->getNumResults() == 1 &&
         first->getNumRegions() == 0 && isMemoryEffectFree(first) &&
         OperationEquivalence::isEquivalentTo(
             first, second, [&](Value x, Value y) { return success(same(x, y, depth - 1)); },
             nullptr, OperationEquivalence::IgnoreLocations);
}

bool implies(Value known, Value wanted) {
  if (same(known, wanted)) return true;
  auto tight = known.getDefiningOp<arith::CmpIOp>();
  auto loose = wanted.getDefiningOp<arith::CmpIOp>();
  if (!tight || !loose || tight.getPredicate() != arith::CmpIPredicate::slt ||
      loose.getPredicate() != arith::CmpIPredicate::slt || !same(tight.getLhs(), loose.getLhs())) {
    return false;
  }
  return getConstantIntValue(tight.getRhs()).value_or(INT64_MAX) <
         getConstantIntValue(loose.getRhs()).value_or(INT64_MIN);
}

// Whether `condition` holds wherever `op` runs.
bool holdsAt(Value condition, Operation* op) {
  for (; op->getParentOp() != nullptr; op = op->getParentOp()) {
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    if (branch && op->getBlock() == branch.thenBlock() && implies(branch.getCondition(), condition))
      return true;
  }
  return matchPattern(condition, m_One());
}

class Tiler {
 public:
  Tiler(gpu::GPUFuncOp kernel, ArrayRef<Access> accesses, IdSet owner, const Extents& extents)
      : kernel_(kernel), accesses_(accesses), owner_(owner), forms_(extents) {}

  bool analyze(int64_t most_elements) {
    for (const Access& access : accesses_) {
      if (!addPlaces(access)) return false;
    }
    for (const Range& span : spans_) {
      if (span.magnitude() >= Range::kUnbounded || span.high < span.low ||
          span.high - span.low >= most_elements)
        return false;
      shape_.push_back(span.high - span.low + 1);
      most_elements /= shape_.back();
    }
    return llvm::all_of(accesses_, [&](const Access& a) {
      const auto owned = [&](const Access& b) {
        return !b.writes || sameElementMeansSameIds(a, b, owner_, {}, forms_);
      };
      const auto feeds = [&](const Access& b) { return b.writes && covers(b, a); };
      return llvm::all_of(accesses_, owned) && (a.writes || llvm::any_of(accesses_, feeds));
    });
  }

  void rewrite(gpu::AddressSpace space) {
    const Value tile =
        addBuffer(kernel_, space, shape_.empty() ? ArrayRef<int64_t>{1} : ArrayRef(shape_),
                  getElementTypeOrSelf(accesses_.front().buffer));
    for (const Access& access : accesses_) {
      Builder builder(access.op->getLoc(), access.op);
      SmallVector<Value> places;
      for (const auto [dimension, index] : llvm::enumerate(indicesOf(access)))
        places.push_back(placeOf(builder, index, dimension));
      if (places.empty()) places.push_back(indexConstant(builder, 0));
      if (access.writes) {
        memref::StoreOp::create(builder, access.op->getOperand(0), tile, places);
      } else {
        access.op->replaceAllUsesWith(memref::LoadOp::create(builder, tile, places));
      }
    }
    for (const Access& access : accesses_) access.op->erase();
  }

 private:
  static ValueRange indicesOf(const Access& access) {
    return access.indices.value_or(ValueRange());
  }

  bool addPlaces(const Access& access) {
    for (const auto [dimension, index] : llvm::enumerate(indicesOf(access))) {
      LinearForm place = forms_.formOf(index);
      LinearForm origin;
      for (Id id = 0; id < kIdCount; ++id) {
        if (owner_[id]) origin.ids.at(id) = place.ids.at(id);
      }
      for (const auto& [atom, factor] : place.atoms) {
        if (dependsOnlyOnOwner(atom)) origin.atoms[atom] = factor;
      }
      const Range span = forms_.rangeOf(place.add(origin, -1));
      places_[access.op].push_back(place);
      if (dimension == origins_.size()) {
        origins_.push_back(origin);
        spans_.push_back(span);
      }
      if (origin.add(origins_[dimension], -1).asConstant() != 0) return false;
      spans_[dimension] = {std::min(spans_[dimension].low, span.low),
                           std::max(spans_[dimension].high, span.high)};
    }
    return true;
  }

  bool dependsOnlyOnOwner(Value value) {
    const std::optional<IdSet> ids = forms_.idsOf(value);
    return ids && (*ids & ~owner_).none();
  }

  // Whether the store has written the element by the time that the load reads it.
  bool covers(const Access& store, const Access& load) {
    DenseMap<Value, std::pair<int64_t, int64_t>> steps_and_trips;
    bool by_all = true;
    Operation* outer = store.op;
    for (; outer->getBlock()->findAncestorOpInBlock(*load.op) == nullptr;
         outer = outer->getParentOp()) {
      if (auto branch = dyn_cast<scf::IfOp>(outer->getParentOp())) {
        if (outer->getBlock() != branch.thenBlock() || !holdsAt(branch.getCondition(), load.op))
          return false;
        by_all &= dependsOnlyOnOwner(branch.getCondition());
        continue;
      }
      auto counted = dyn_cast<scf::ForOp>(outer->getParentOp());
      const std::optional<APInt> trips = counted ? counted.getStaticTripCount() : std::nullopt;
      if (!trips || trips->isZero() || !getConstantIntValue(counted.getLowerBound())) return false;
      steps_and_trips[counted.getInductionVar()] = {
          getConstantIntValue(counted.getStep()).value_or(0), trips->getLimitedValue(INT32_MAX)};
    }
    if (!outer->isBeforeInBlock(outer->getBlock()->findAncestorOpInBlock(*load.op))) return false;
    if (llvm::all_of_zip(indicesOf(store), indicesOf(load),
                         [](Value a, Value b) { return same(a, b); }))
      return true;
    return by_all && outer->getParentOp() == kernel_ && fillsTile(store, steps_and_trips);
  }

  // Whether the owner's threads and these loops count through every place.
  bool fillsTile(const Access& store,
                 DenseMap<Value, std::pair<int64_t, int64_t>> steps_and_trips) {
    IdSet counted;
    for (const auto [place, size] : llvm::zip(places_[store.op], shape_)) {
      SmallVector<std::pair<int64_t, int64_t>> strides_and_counts;
      for (Id id = 0; id < kIdCount; ++id) {
        if (place.ids.at(id) == 0) continue;
        if (counted[id]) return false;
        counted[id] = true;
        strides_and_counts.emplace_back(std::abs(place.ids.at(id)), forms_.extents().at(id));
      }
      for (const auto& [atom, factor] : place.atoms) {
        const auto [step, trips] = steps_and_trips.lookup(atom);
        if (!steps_and_trips.erase(atom)) return false;
        strides_and_counts.emplace_back(std::abs(factor * step), trips);
      }
      llvm::sort(strides_and_counts);
      int64_t filled = 1;
      for (const auto& [stride, count] : strides_and_counts) {
        if (stride != filled) return false;
        filled *= count;
      }
      if (filled != size) return false;
    }
    return true;
  }

  Value placeOf(Builder& builder, Value index, size_t dimension) {
    if (shape_[dimension] == 1) return indexConstant(builder, 0);
    const auto subtract = [&](Value value, int64_t factor) {
      index = arith::SubIOp::create(
          builder, index, arith::MulIOp::create(builder, value, indexConstant(builder, factor)));
    };
    subtract(indexConstant(builder, 1), spans_[dimension].low);
    for (const auto [id, factor] : llvm::enumerate(origins_[dimension].ids)) {
      if (factor != 0) subtract(readId(builder, id), factor);
    }
    IRMapping copies;
    for (const auto& [atom, factor] : origins_[dimension].atoms)
      subtract(copyComputation(builder, atom, copies), factor);
    return index;
  }

  gpu::GPUFuncOp kernel_;
  ArrayRef<Access> accesses_;
  IdSet owner_;
  IndexForms forms_;
  // These three have one entry for each dimension.
  SmallVector<LinearForm, 2> origins_;
  SmallVector<Range> spans_;
  SmallVector<int64_t> shape_;
  DenseMap<Operation*, SmallVector<LinearForm, 2>> places_;
};

}  // namespace

int64_t workgroupBytesOf(gpu::GPUFuncOp kernel) {
  int64_t bytes = 0;
  const auto add = [&](Type type) {
    const auto buffer = dyn_cast<MemRefType>(type);
    if (buffer && buffer.hasStaticShape() && localSpaceOf(buffer) == gpu::AddressSpace::Workgroup) {
      bytes += buffer.getNumElements() * bytesOfElement(buffer);
    }
  };
  for (const Value buffer : kernel.getWorkgroupAttributions()) add(buffer.getType());
  kernel.walk([&](Operation* op) {
    if (isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
      add(op->getResult(0).getType());
  });
  return bytes;
}

LogicalResult internalize(gpu::GPUFuncOp kernel, Value buffer, const Extents& extents) {
  if (!cast<MemRefType>(buffer.getType()).getLayout().isIdentity() ||
      !llvm::all_of(buffer.getUsers(),
                    llvm::IsaPred<memref::LoadOp, memref::StoreOp, memref::DimOp>)) {
    return failure();
  }
  SmallVector<Access> accesses = accessesIn(kernel);
  llvm::erase_if(accesses, [&](const Access& access) { return access.buffer != buffer; });
  if (llvm::all_of(accesses, [](const Access& access) { return access.writes; })) {
    for (const Access& access : accesses) access.op->erase();
    return success();
  }
  if (Tiler tiler(kernel, accesses, kBlockIds | kThreadIds, extents);
      tiler.analyze(kMaxPrivateElements)) {
    tiler.rewrite(gpu::AddressSpace::Private);
    return success();
  }
  Tiler tiler(kernel, accesses, kBlockIds, extents);
  if (!tiler.analyze((kMaxWorkgroupBytes - workgroupBytesOf(kernel)) /
                     bytesOfElement(buffer.getType())))
    return failure();
  tiler.rewrite(gpu::AddressSpace::Workgroup);
  return success();
}

}  // namespace passmill::compiler::portable
