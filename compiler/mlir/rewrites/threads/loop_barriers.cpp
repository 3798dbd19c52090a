#include "compiler/mlir/rewrites/threads/loop_barriers.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

// Those that other threads can see.
SmallVector<Access> sharedAccessesIn(Operation* op) {
  SmallVector<Access> accesses = accessesIn(op);
  llvm::erase_if(accesses, [](const Access& access) {
    return access.buffer && llvm::all_of(rootsOf(access.buffer), isThreadPrivate);
  });
  // Only the first row of a block runs a loop.
  for (Access& access : accesses) {
    if (const IdSet ids = enclosingIds(access.op); ids.any()) access.pinned |= kThreadIds & ~ids;
  }
  return accesses;
}

// What may run after `op`, or else before it, with no barrier between.
SmallVector<Access> neighboursOf(Operation* op, bool after,
                                 function_ref<bool(Operation*)> ends_in_barrier) {
  SmallVector<Access> accesses;
  const auto step = [&](Operation* from) {
    return after ? from->getNextNode() : from->getPrevNode();
  };
  for (; !isa<FunctionOpInterface>(op); op = op->getParentOp()) {
    for (Operation* other = step(op); other != nullptr; other = step(other)) {
      const bool stops = isa<gpu::BarrierOp>(other) || ends_in_barrier(other);
      if (after || !stops) accesses.append(sharedAccessesIn(other));
      if (stops) return accesses;
    }
    if (isa<LoopLikeOpInterface>(op->getParentOp()) || !op->getParentRegion()->hasOneBlock())
      accesses.append(sharedAccessesIn(op->getParentOp()));
  }
  return accesses;
}

}  // namespace

void separateFromNeighbours(scf::ParallelOp loop, function_ref<bool(Operation*)> ends_in_barrier) {
  const SmallVector<Access> own = sharedAccessesIn(loop);
  IndexForms forms = IndexForms::ofThreads(extentsOf(loop->getParentOfType<gpu::GPUFuncOp>()));
  const auto conflicts = [&](bool after) {
    return llvm::any_of(neighboursOf(loop, after, ends_in_barrier), [&](const Access& a) {
      return llvm::any_of(own, [&](const Access& b) {
        return (a.writes || b.writes) && overlapOf(a.buffer, b.buffer) != Overlap::kNever &&
               !sameElementMeansSameIds(a, b, kThreadIds, kBlockIds, forms);
      });
    });
  };
  OpBuilder builder(loop);
  if (conflicts(/*after=*/false)) gpu::BarrierOp::create(builder, loop.getLoc());
  builder.setInsertionPointAfter(loop);
  if (!ends_in_barrier(loop) && conflicts(/*after=*/true))
    gpu::BarrierOp::create(builder, loop.getLoc());
}

}  // namespace passmill::compiler::portable
