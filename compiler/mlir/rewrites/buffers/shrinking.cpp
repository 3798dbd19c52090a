#include "compiler/mlir/rewrites/buffers/shrinking.h"

#include <mlir/IR/Dominance.h>

#include "compiler/mlir/analysis/index_forms.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

MutableOperandRange indicesOf(Operation* access) {
  return llvm::TypeSwitch<Operation*, MutableOperandRange>(access)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>(
          [](auto op) { return op.getIndicesMutable(); })
      .DefaultUnreachable();
}

// The extents of a function's mapped loops.
Extents extentsIn(Operation* function) {
  Extents extents;
  extents.fill(ShapedType::kDynamic);
  IndexForms forms(extents);
  extents.fill(1);
  function->walk([&](Operation* op) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) {
      for (const MappedLoop::Dimension& dimension : loop->dimensions) {
        const std::optional<int64_t> most = forms.tripCount(dimension).first;
        int64_t& extent = extents.at(dimension.id);
        extent =
            most && extent != ShapedType::kDynamic ? std::max(extent, *most) : ShapedType::kDynamic;
      }
    }
  });
  return extents;
}

// Takes out of each index what is the same in all accesses to one copy of a buffer.
class Shrinker {
 public:
  // There is a copy of the buffer for each value of the ids in `owner`.
  Shrinker(Value buffer, IdSet owner, IndexForms forms)
      : buffer_(buffer),
        type_(cast<MemRefType>(buffer.getType())),
        owner_(owner),
        forms_(std::move(forms)) {
    llvm::copy_if(buffer.getUsers(), std::back_inserter(accesses_),
                  [](Operation* user) { return !isa<memref::DeallocOp>(user); });
  }

  bool run() {
    SmallVector<int64_t> shape;
    SmallVector<SmallVector<LinearForm>> indices(accesses_.size());
    SmallVector<int64_t> sizes;
    for (unsigned dimension = 0; dimension < type_.getRank(); ++dimension) {
      const auto [size, rests] = shrink(dimension);
      sizes.push_back(size);
      if (size > 1) shape.push_back(size);
      for (const auto [own, rest] : llvm::zip(indices, rests)) own.push_back(rest);
    }
    if (ArrayRef(sizes) == type_.getShape()) return false;

    for (const auto [access, rests] : llvm::zip(accesses_, indices)) {
      Builder builder(access->getLoc(), access);
      SmallVector<Value> rewritten;
      for (const auto [size, old_size, rest, old] :
           llvm::zip(sizes, type_.getShape(), rests, OperandRange(indicesOf(access)))) {
        if (size > 1) rewritten.push_back(size == old_size ? old : build(builder, rest, access));
      }
      indicesOf(access).assign(rewritten);
      access->removeAttr("alignment");
    }
    buffer_.setType(MemRefType::Builder(type_).setShape(shape));
    return true;
  }

 private:
  // The new size of a dimension, and each access's new index in it.
  std::pair<int64_t, SmallVector<LinearForm>> shrink(unsigned dimension) {
    SmallVector<LinearForm> rests;
    for (Operation* access : accesses_)
      rests.push_back(forms_.formOf(OperandRange(indicesOf(access))[dimension]));
    LinearForm common = rests.front();
    common.constant = 0;
    for (Id id = 0; id < kIdCount; ++id) {
      const bool shared = llvm::all_of(
          rests, [&](const LinearForm& f) { return f.ids.at(id) == common.ids.at(id); });
      if (!owner_[id] || !shared) common.ids.at(id) = 0;
    }
    common.atoms.remove_if([&](const std::pair<Value, int64_t>& term) {
      const std::optional<IdSet> ids = forms_.idsOf(term.first);
      return !ids || (*ids & ~owner_).any() || llvm::any_of(rests, [&](const LinearForm& f) {
        return f.atoms.lookup(term.first) != term.second;
      });
    });

    Range all{.low = Range::kUnbounded, .high = -Range::kUnbounded};
    bool buildable = true;
    for (const auto [rest, access] : llvm::zip(rests, accesses_)) {
      const Range range = forms_.rangeOf(rest.add(common, -1));
      all = {.low = std::min(all.low, range.low), .high = std::max(all.high, range.high)};
      buildable &= llvm::all_of(rest.atoms, [&, at = access](const auto& term) {
        return dominance_.properlyDominates(term.first, at);
      });
      for (Id id = 0; id < kIdCount; ++id)
        buildable &= rest.ids.at(id) == 0 || isReadable(id, access);
    }
    const int64_t size = type_.getDimSize(dimension);
    if (common.asConstant() || !buildable || all.high - all.low + 1 >= size) return {size, rests};
    for (LinearForm& rest : rests) rest.constant -= all.low;
    return {all.high - all.low + 1, rests};
  }

  // Before the loops are bound, an id is the variable of a loop from 0 in steps of 1.
  static Value variableFor(Id id, Operation* access) {
    for (Operation* op = access; op != nullptr; op = op->getParentOp()) {
      if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) {
        for (const MappedLoop::Dimension& d : loop->dimensions) {
          if (d.id == id && isZeroInteger(d.lower) && isOneInteger(d.step)) return d.variable;
        }
      }
    }
    return {};
  }

  static bool isReadable(Id id, Operation* access) {
    return access->getParentOfType<gpu::GPUFuncOp>() || variableFor(id, access);
  }

  static Value build(Builder& builder, const LinearForm& form, Operation* access) {
    Value sum = indexConstant(builder, form.constant);
    const auto add = [&](Value value, int64_t factor) {
      const Value term = builder.createOrFold<arith::MulIOp>(value, indexConstant(builder, factor));
      sum = builder.createOrFold<arith::AddIOp>(term, sum);
    };
    for (Id id = 0; id < kIdCount; ++id) {
      if (form.ids.at(id) == 0) continue;
      const bool bound = access->getParentOfType<gpu::GPUFuncOp>() != nullptr;
      add(bound ? readId(builder, id) : variableFor(id, access), form.ids.at(id));
    }
    for (const auto& [atom, factor] : form.atoms) add(atom, factor);
    return sum;
  }

  Value buffer_;
  MemRefType type_;
  IdSet owner_;
  IndexForms forms_;
  DominanceInfo dominance_;
  SmallVector<Operation*> accesses_;
};

// The ids that have a copy of the buffer each, if all its uses allow shrinking.
std::optional<IdSet> ownersOf(Value buffer) {
  const auto type = cast<MemRefType>(buffer.getType());
  const std::optional<gpu::AddressSpace> space = localSpaceOf(type);
  const auto isAccess = llvm::IsaPred<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>;
  if (!space || !type.hasStaticShape() || !type.getLayout().isIdentity() ||
      llvm::none_of(buffer.getUsers(), isAccess) ||
      !llvm::all_of(buffer.getUsers(),
                    [&](Operation* op) { return isAccess(op) || isa<memref::DeallocOp>(op); })) {
    return std::nullopt;
  }
  return space == gpu::AddressSpace::Workgroup ? kBlockIds : IdSet().set();
}

// Before the loops are bound, a copy for each iteration means an allocation inside the loop.
void moveIntoLoops(Operation* allocation, IdSet owners, const Extents& extents) {
  const Value buffer = allocation->getResult(0);
  Block* inside = allocation->getBlock();
  Block* deepest = inside;
  IdSet entered;
  while (true) {
    DenseSet<Block*> blocks;
    for (Operation* user : buffer.getUsers()) {
      if (isa<memref::DeallocOp>(user)) continue;
      while (user->getBlock() != inside && user->getParentOp()->getBlock() != inside)
        user = user->getParentOp();
      blocks.insert(user->getBlock());
    }
    if (blocks.size() != 1 || *blocks.begin() == inside) break;
    inside = *blocks.begin();
    const std::optional<MappedLoop> loop = MappedLoop::match(inside->getParentOp());
    if (loop ? (loop->ids & ~owners).any() : !isa<scf::IfOp>(inside->getParentOp())) break;
    if (!loop) continue;
    entered |= loop->ids;
    deepest = inside;
  }
  if (!Shrinker(buffer, entered | (enclosingIds(allocation) & owners), IndexForms(extents)).run() ||
      entered.none())
    return;
  for (Operation* user : llvm::make_early_inc_range(buffer.getUsers())) {
    if (isa<memref::DeallocOp>(user)) user->erase();
  }
  allocation->moveBefore(deepest, deepest->begin());
}

SmallVector<Value> allocationsIn(Operation* function) {
  SmallVector<Value> buffers;
  function->walk([&](Operation* op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op)) buffers.push_back(op->getResult(0));
  });
  return buffers;
}

}  // namespace

void shrinkInKernel(gpu::GPUFuncOp kernel) {
  SmallVector<Value> buffers = allocationsIn(kernel);
  llvm::append_range(buffers,
                     kernel.front().getArguments().drop_front(kernel.getArgumentTypes().size()));
  for (const Value buffer : buffers) {
    if (const std::optional<IdSet> owners = ownersOf(buffer))
      Shrinker(buffer, *owners, IndexForms::ofThreads(extentsOf(kernel))).run();
  }
}

void shrinkIntoLoops(Operation* function, IdSet ids) {
  for (const Value buffer : allocationsIn(function)) {
    if (const std::optional<IdSet> owners = ownersOf(buffer))
      moveIntoLoops(buffer.getDefiningOp(), *owners & ids, extentsIn(function));
  }
}

}  // namespace passmill::compiler::portable
