#include "compiler/mlir/rewrites/threads/once_only.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// One thread cannot hand a buffer to the others, so all must run such a branch or loop.
bool choosesBuffer(Operation* op) {
  return op->getNumRegions() > 0 &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
}

bool holdsAny(Operation* op, function_ref<bool(Operation*)> wanted) {
  return op->walk([&](Operation* inner) { return WalkResult(failure(wanted(inner))); })
      .wasInterrupted();
}

bool needsEveryThread(Operation* op) {
  return isBlockBarrier(op) || isListedIn(op, &VendorDialect::for_each_thread);
}

// A guard on x leaves one lane of a subgroup.
WalkResult checkLanes(Operation* op) {
  if (!isListedIn(op, &VendorDialect::for_whole_subgroup) || !pinnedIdsAround(op)[kThreadX])
    return WalkResult::advance();
  return op->emitOpError(
      "needs all the lanes of a subgroup, so it must be in a loop that is mapped to "
      "#gpu.thread<x>");
}

class Guards {
 public:
  Guards(gpu::GPUFuncOp kernel, const Extents& extents) : kernel_(kernel), extents_(extents) {}

  // `unbound` are the ids in which the threads that run `block` for one iteration differ.
  LogicalResult visit(Block& block, IdSet unbound) {
    if (unbound.none()) return success();
    const SmallVector<Operation*> ops =
        llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    if (hasMapping(block.getParentOp()) && llvm::none_of(ops, holdsMappedLoop)) {
      if (!ops.empty()) pin(ops, unbound);
      return success();
    }

    // The side effects, and what only they need.
    DenseSet<Operation*> once;
    for (Operation* op : llvm::reverse(ops)) {
      if (holdsMappedLoop(op) || holdsAny(op, needsEveryThread) || choosesBuffer(op)) {
        if (failed(visitInside(op, unbound))) return failure();
      } else if (hasSideEffect(op) || servesOnly(op, once)) {
        once.insert(op);
        if (failed(shareResults(op, unbound, once))) return failure();
      }
    }
    SmallVector<Operation*> run;
    for (Operation& op : llvm::make_early_inc_range(block)) {
      if (once.contains(&op)) {
        run.push_back(&op);
      } else if (op.hasTrait<OpTrait::ConstantLike>() && !run.empty()) {
        op.moveBefore(run.front());
      } else if (!run.empty()) {
        pin(std::exchange(run, {}), unbound);
      }
    }
    return success();
  }

 private:
  LogicalResult visitInside(Operation* op, IdSet unbound) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) unbound &= ~loop->ids;
    for (Region& region : op->getRegions()) {
      for (Block& block : region) {
        if (failed(visit(block, unbound))) return failure();
      }
    }
    return success();
  }

  static bool isIn(const DenseSet<Operation*>& once, Operation* user, Block* block) {
    return once.contains(block->findAncestorOpInBlock(*user));
  }

  static bool servesOnly(Operation* op, const DenseSet<Operation*>& once) {
    return !op->use_empty() && !op->hasTrait<OpTrait::ConstantLike>() &&
           llvm::none_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>) &&
           llvm::all_of(op->getUsers(),
                        [&](Operation* user) { return isIn(once, user, op->getBlock()); });
  }

  LogicalResult shareResults(Operation* op, IdSet unbound, DenseSet<Operation*>& once) {
    Operation* next = op->getNextNode();
    for (Value result : op->getResults()) {
      SmallVector<OpOperand*> others;
      for (OpOperand& use : result.getUses()) {
        if (!isIn(once, use.getOwner(), op->getBlock())) others.push_back(&use);
      }
      if (others.empty()) continue;

      // One slot for each set of threads that run the operation apart.
      Builder builder(op->getLoc(), op);
      SmallVector<int64_t> shape;
      SmallVector<Value> slot;
      for (Id id = kThreadX; id < kIdCount; ++id) {
        if (unbound[id] || extents_.at(id) == 1) continue;
        shape.push_back(extents_.at(id));
        slot.push_back(readId(builder, id));
      }
      if ((unbound & kBlockIds).any() || ShapedType::isDynamicShape(shape) ||
          isa<BaseMemRefType>(result.getType()) ||
          !MemRefType::isValidElementType(result.getType())) {
        return op->emitOpError(
            "must happen once, and its result cannot reach all the threads that use it");
      }
      if (shape.empty()) {
        shape = {1};
        slot = {indexConstant(builder, 0)};
      }
      const Value buffer =
          addBuffer(kernel_, gpu::AddressSpace::Workgroup, shape, result.getType());
      builder.setInsertionPointAfter(op);
      once.insert(memref::StoreOp::create(builder, result, buffer, slot));
      builder.setInsertionPoint(next);
      const Value shared = memref::LoadOp::create(builder, buffer, slot);
      for (OpOperand* use : others) use->set(shared);
    }
    return success();
  }

  static void pin(ArrayRef<Operation*> ops, IdSet ids) {
    Builder builder(ops.front()->getLoc(), ops.front());
    guard(ops, idsAreZero(builder, ids))
        ->setAttr(kPinnedAttribute,
                  builder.getI64IntegerAttr(static_cast<int64_t>(ids.to_ulong())));
  }

  gpu::GPUFuncOp kernel_;
  const Extents& extents_;
};

}  // namespace

bool holdsBarrier(Operation* op) { return holdsAny(op, isBlockBarrier); }

bool holdsMappedLoop(Operation* op) { return holdsAny(op, hasMapping); }

LogicalResult makeEffectsHappenOnce(gpu::GPUFuncOp kernel, const Extents& extents) {
  return failure(failed(Guards(kernel, extents).visit(kernel.front(), varyingIds(extents))) ||
                 kernel.walk(checkLanes).wasInterrupted());
}

}  // namespace passmill::compiler::portable
