#include "compiler/mlir/analysis/divergence.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

bool isSourceOfDivergence(Operation* op) {
  if (isa<gpu::ThreadIdOp, gpu::GlobalIdOp, gpu::LaneIdOp, gpu::SubgroupIdOp,
          gpu::SubgroupReduceOp>(op)) {
    return true;
  }
  if (op->getNumRegions() > 0) return isa<memref::GenericAtomicRMWOp>(op);
  const VendorDialect* dialect = vendorDialectOf(op);
  const auto mayBeOwn = [](Value root) { return isThreadPrivate(root) || !isKnownRoot(root); };
  return (dialect != nullptr && dialect->wraps_llvm) || hasSideEffect(op) ||
         isa<CallOpInterface>(op) || op->getName().getStringRef() == "llvm.inline_asm" ||
         llvm::any_of(accessesIn(op), [&](const Access& access) {
           return !access.buffer || llvm::any_of(rootsOf(access.buffer), mayBeOwn);
         });
}

}  // namespace

Divergence::Divergence(Operation* kernel, Scope scope) : scope_(scope) {
  for (size_t known = SIZE_MAX; known != divergent_.size();) {
    known = divergent_.size();
    for (Block& block : kernel->getRegion(0)) {
      if (!block.isEntryBlock()) divergent_.insert_range(block.getArguments());
      for (Operation& op : block) visit(&op);
    }
  }
}

bool Divergence::anyDivergent(ValueRange values) const {
  return llvm::any_of(values, [&](Value value) { return isDivergent(value); });
}

void Divergence::visit(Operation* op) {
  if (scope_ == Scope::kSubgroup && isa<gpu::SubgroupIdOp>(op)) return;
  // Its result is the same for all, whatever goes in, but for each thread's own initial values.
  if (isa<gpu::AllReduceOp>(op) || (isa<scf::ParallelOp>(op) && hasMapping(op))) {
    divergent_.insert_range(op->getRegion(0).getArguments());
    for (Operation& inner : op->getRegion(0).getOps()) visit(&inner);
    if (auto loop = dyn_cast<scf::ParallelOp>(op); loop && anyDivergent(loop.getInitVals()))
      divergent_.insert_range(op->getResults());
    return;
  }
  bool divergent =
      anyDivergent(op->getOperands()) || (op->getNumResults() > 0 && isSourceOfDivergence(op));
  for (Region& region : op->getRegions()) {
    for (Block& block : region) {
      if (!block.isEntryBlock()) divergent_.insert_range(block.getArguments());
      for (Operation& inner : block) visit(&inner);
      divergent |= !block.empty() && anyDivergent(block.back().getOperands());
    }
  }
  if (!divergent) return;
  divergent_.insert_range(op->getResults());
  auto loop = dyn_cast<scf::ForOp>(op);
  for (Region& region : op->getRegions()) {
    if (region.empty()) continue;
    divergent_.insert_range(region.getArguments().drop_front(loop && !branchesApart(op) ? 1 : 0));
  }
}

bool Divergence::branchesApart(Operation* op) const {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    return anyDivergent({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return isDivergent(loop.getConditionOp().getCondition());
  return hasMapping(op) || anyDivergent(op->getOperands());
}

bool Divergence::isReachedByAll(Operation* op) const {
  for (; !isa<FunctionOpInterface>(op->getParentOp()); op = op->getParentOp()) {
    if (!op->getBlock()->isEntryBlock() || branchesApart(op->getParentOp())) return false;
  }
  return op->getBlock()->isEntryBlock();
}

}  // namespace passmill::compiler::portable
