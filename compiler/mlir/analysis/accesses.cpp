#include "compiler/mlir/analysis/accesses.h"

#include <mlir/Dialect/LLVMIR/LLVMTypes.h>

#include <algorithm>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// A pointer, or a number that is computed from one.
bool mayBeAddress(Value value) {
  llvm::SmallSetVector<Value, 8> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    const Type type = sources[next].getType();
    Operation* op = sources[next].getDefiningOp();
    if (type.getDialect().getNamespace() == "llvm" ||
        isa_and_present<memref::ExtractAlignedPointerAsIndexOp>(op)) {
      return true;
    }
    if (op != nullptr && type.isIntOrIndex()) sources.insert_range(op->getOperands());
  }
  return false;
}

// A function that is defined elsewhere, like any other operation, reaches only what it is given.
bool reachesAnyMemory(Operation* op) {
  auto call = dyn_cast<CallOpInterface>(op);
  auto callee = dyn_cast_or_null<FunctionOpInterface>(call ? call.resolveCallable() : nullptr);
  return (callee && !callee.isExternal()) || llvm::any_of(op->getOperands(), mayBeAddress);
}

// Of `op` itself, not of what is in it.
void addOwnAccesses(Operation* op, SmallVectorImpl<Access>& accesses) {
  const auto add = [&](Value buffer, std::optional<ValueRange> indices, bool writes) {
    accesses.push_back({op, buffer, indices, writes, pinnedIdsAround(op)});
  };
  const auto addOperands = [&] {
    for (const Value operand : op->getOperands()) {
      if (isa<BaseMemRefType>(operand.getType())) add(operand, std::nullopt, true);
    }
  };
  if (auto load = dyn_cast<memref::LoadOp>(op)) {
    add(load.getMemRef(), load.getIndices(), false);
  } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
    add(store.getMemRef(), store.getIndices(), true);
  } else if (auto atomic = dyn_cast<memref::AtomicRMWOp>(op)) {
    add(atomic.getMemref(), atomic.getIndices(), true);
  } else if (isListedIn(op, &VendorDialect::asynchronous)) {
    add({}, std::nullopt, true);
    addOperands();
  } else if (auto effects = dyn_cast<MemoryEffectOpInterface>(op)) {
    SmallVector<MemoryEffects::EffectInstance> instances;
    effects.getEffects(instances);
    for (const MemoryEffects::EffectInstance& instance : instances) {
      const bool writes = isa<MemoryEffects::Write>(instance.getEffect());
      if ((writes || isa<MemoryEffects::Read>(instance.getEffect())) && !isa<gpu::PrintfOp>(op)) {
        const Value buffer = instance.getValue();
        add(buffer && isa<BaseMemRefType>(buffer.getType()) ? buffer : Value(), std::nullopt,
            writes);
      }
    }
  } else if (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() && !isa<gpu::BarrierOp>(op)) {
    if (reachesAnyMemory(op)) add({}, std::nullopt, true);
    addOperands();
  }
}

bool isBufferOrPointer(Type type) { return isa<BaseMemRefType, LLVM::LLVMPointerType>(type); }

// Takes out of `wanted` the ids that one dimension of the two accesses decides.
//
// Equal indices mean sum(factor * (id - id')) = slack, where the slack is all that may differ
// besides. The id with the largest factor is decided if that factor exceeds all that the others can
// make up.
void decide(LinearForm a, LinearForm b, IdSet& wanted, IdSet& equal, IndexForms& forms) {
  SmallVector<std::pair<int64_t, Id>> terms;
  for (Id id = 0; id < kIdCount; ++id) {
    const int64_t factor = a.ids.at(id);
    if (factor == 0 || factor != b.ids.at(id)) continue;
    if (!equal[id]) terms.emplace_back(std::abs(factor), id);
    a.ids.at(id) = b.ids.at(id) = 0;
  }
  a.atoms.remove_if([&](const std::pair<Value, int64_t>& term) {
    const std::optional<IdSet> ids = forms.idsOf(term.first);
    return ids && (*ids & ~equal).none() && b.atoms.lookup(term.first) == term.second &&
           b.atoms.erase(term.first) != 0;
  });
  const Range slack = forms.rangeOf(a) + forms.rangeOf(b) * -1;

  std::ranges::sort(terms);
  while (!terms.empty()) {
    const auto [largest, id] = terms.pop_back_val();
    Range others = slack;
    for (const auto& [factor, other] : terms) {
      const int64_t extent = forms.extents().at(other);
      others = others +
               (extent == ShapedType::kDynamic ? Range{} : Range{1 - extent, extent - 1} * factor);
    }
    if (largest <= others.magnitude()) return;
    wanted[id] = false;
    equal[id] = true;
  }
}

}  // namespace

IdSet pinnedIdsAround(Operation* op) {
  IdSet pinned;
  while ((op = op->getParentOp()) != nullptr) {
    if (const auto ids = op->getAttrOfType<IntegerAttr>(kPinnedAttribute))
      pinned |= IdSet(ids.getInt());
  }
  return pinned;
}

SmallVector<Access> accessesIn(Operation* op) {
  SmallVector<Access> accesses;
  op->walk<WalkOrder::PreOrder>([&](Operation* inner) {
    if (!isa<FunctionOpInterface>(inner)) addOwnAccesses(inner, accesses);
  });
  return accesses;
}

bool hasSideEffect(Operation* op) {
  return op
      ->walk([](Operation* inner) {
        const bool known = isa<MemoryEffectOpInterface, gpu::BarrierOp>(inner) ||
                           inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
        return !known || hasEffect<MemoryEffects::Write>(inner) ? WalkResult::interrupt()
                                                                : WalkResult::advance();
      })
      .wasInterrupted();
}

bool isOnlyRead(Value buffer) {
  llvm::SmallSetVector<Value, 8> aliases;
  aliases.insert(buffer);
  for (size_t next = 0; next < aliases.size(); ++next) {
    const Value alias = aliases[next];
    for (Operation* user : alias.getUsers()) {
      if (user->getNumRegions() > 0 || user->hasTrait<OpTrait::IsTerminator>()) return false;
      if (isa<memref::DimOp, memref::RankOp, memref::PrefetchOp>(user)) continue;
      if (isa<ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(user) ||
          (isMemoryEffectFree(user) && llvm::all_of(user->getResultTypes(), isBufferOrPointer))) {
        aliases.insert_range(llvm::make_filter_range(
            user->getResults(), [](Value result) { return isBufferOrPointer(result.getType()); }));
      } else if (!hasEffect<MemoryEffects::Read>(user, alias) ||
                 hasEffect<MemoryEffects::Write>(user, alias)) {
        return false;
      }
    }
  }
  return true;
}

bool sameElementMeansSameIds(const Access& a, const Access& b, IdSet wanted, IdSet equal,
                             IndexForms& forms) {
  equal |= (a.pinned & b.pinned) | ~varyingIds(forms.extents());
  wanted &= ~equal;
  if (wanted.none()) return true;
  if (!a.indices || !b.indices || a.buffer != b.buffer) return false;
  // A view or a choice must be the same in both threads.
  if (!isKnownRoot(a.buffer)) {
    const std::optional<IdSet> ids = forms.idsOf(a.buffer);
    if (!ids || (*ids & ~equal).any()) return false;
  }
  if (!hasDistinctElements(a.buffer)) return false;
  // One dimension's answer can settle another's.
  for (IdSet before; before != wanted && wanted.any();) {
    before = wanted;
    for (const auto [first, second] : llvm::zip(*a.indices, *b.indices)) {
      const LinearForm own = forms.formOf(first);
      const LinearForm other = forms.formOf(second);
      // Such accesses never meet at all.
      if (const Range gap = forms.rangeOf(own) + forms.rangeOf(other) * -1;
          gap.low > 0 || gap.high < 0) {
        return true;
      }
      decide(own, other, wanted, equal, forms);
    }
  }
  return wanted.none();
}

bool isThreadPrivate(Value root) {
  const std::optional<gpu::AddressSpace> space = localSpaceOf(root.getType());
  return space ? space == gpu::AddressSpace::Private
               : isa_and_present<memref::AllocOp, memref::AllocaOp>(root.getDefiningOp());
}

std::string describeBuffer(Value buffer) {
  if (!buffer) return "memory";
  const Value root = rootOf(buffer);
  if (!alternativesOf(root).empty()) return "a selected or carried buffer";
  if (!isArgument(root)) return "a temporary buffer";
  return "argument " + std::to_string(cast<BlockArgument>(root).getArgNumber());
}

}  // namespace passmill::compiler::portable
