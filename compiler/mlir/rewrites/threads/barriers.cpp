// A barrier climbs out of the branches around it, one at a time:
//
//   if (c) { A; barrier; B }              becomes   if (c) { A }; barrier; if (c) { B }
//   if (c) { for (...) { A; barrier } }   becomes   for (...) { if (c) { A; barrier } }
//
// The second needs bounds that all threads can compute, and is followed by the first. An else
// branch stays with B: the threads that take it are others, and nothing orders them against A.
#include "compiler/mlir/rewrites/threads/barriers.h"

#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/threads/speculation.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// Whether the value can be computed before `branch`, by any thread. If so, it is.
bool hoistAbove(Value value, scf::IfOp branch) {
  if (!branch->isAncestor(value.getParentBlock()->getParentOp())) return true;
  Operation* op = value.getDefiningOp();
  if (op == nullptr || op->getNumRegions() > 0 || !isPure(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoistAbove(operand, branch); })) {
    return false;
  }
  op->moveBefore(branch);
  return true;
}

// SPIR-V cannot yield a buffer from a branch, so each later use of a view gets its own copy of it.
void copyViewsToTheirUses(Block& block, Operation* carrier) {
  for (Operation& op : llvm::reverse(llvm::make_range(block.begin(), carrier->getIterator()))) {
    if (op.getNumResults() != 1 || !isa<BaseMemRefType>(op.getResult(0).getType()) ||
        !isMemoryEffectFree(&op)) {
      continue;
    }
    for (OpOperand& use : llvm::make_early_inc_range(op.getResult(0).getUses())) {
      if (!block.findAncestorOpInBlock(*use.getOwner())->isBeforeInBlock(carrier)) {
        use.set(OpBuilder(use.getOwner()).clone(op)->getResult(0));
      }
    }
  }
}

// Moves `carrier`, a barrier or a loop with one, out of the branch that it is in.
LogicalResult moveOut(Operation* carrier, scf::IfOp branch) {
  Builder builder(branch.getLoc(), branch);
  if (carrier->getParentRegion() == &branch.getElseRegion()) {
    const Value truth = arith::ConstantIntOp::create(builder, 1, 1);
    branch.getConditionMutable().assign(
        arith::XOrIOp::create(builder, branch.getCondition(), truth));
    Region other;
    other.takeBody(branch.getThenRegion());
    branch.getThenRegion().takeBody(branch.getElseRegion());
    branch.getElseRegion().takeBody(other);
  }
  auto loop = dyn_cast<scf::ForOp>(carrier);
  if (loop && !(hoistAbove(loop.getLowerBound(), branch) &&
                hoistAbove(loop.getUpperBound(), branch) && hoistAbove(loop.getStep(), branch))) {
    return failure();
  }
  if (loop) loop.setStep(nonZero(builder, loop.getStep()));
  Block& block = *carrier->getBlock();
  copyViewsToTheirUses(block, carrier);
  SmallVector<Operation*> earlier;
  while (&block.front() != carrier) {
    earlier.push_back(&block.front());
    block.front().moveBefore(branch);
  }
  carrier->moveBefore(branch);
  if (!earlier.empty()) guard(earlier, branch.getCondition());
  if (loop)
    guard(llvm::to_vector(llvm::make_pointer_range(loop.getBody()->without_terminator())),
          branch.getCondition());
  return success();
}

}  // namespace

LogicalResult makeReachedByAll(Operation* op, Divergence::Scope scope,
                               function_ref<void(Value)> leave) {
  while (true) {
    const Divergence divergence(op->getParentOfType<FunctionOpInterface>(), scope);
    if (divergence.isReachedByAll(op)) return success();
    Operation* carrier = op;
    while (isa<scf::ForOp>(carrier->getParentOp()) &&
           !divergence.branchesApart(carrier->getParentOp())) {
      carrier = carrier->getParentOp();
    }
    auto branch = dyn_cast<scf::IfOp>(carrier->getParentOp());
    if (!branch || failed(moveOut(carrier, branch))) return failure();
    if (carrier == op) leave(branch.getCondition());
  }
}

LogicalResult hoistBarriers(Operation* kernel) {
  SmallVector<Operation*> barriers;
  kernel->walk([&](Operation* op) {
    if (isBlockBarrier(op)) barriers.push_back(op);
  });
  if (barriers.empty()) return success();
  const Divergence divergence(kernel);
  llvm::erase_if(barriers, [&](Operation* op) { return divergence.isReachedByAll(op); });
  for (Operation* barrier : barriers) {
    if (failed(makeReachedByAll(barrier, Divergence::Scope::kBlock, [](Value) {}))) {
      return barrier->emitError(
          "this needs a barrier, but is in a loop that the threads of a block may not all run "
          "equally often");
    }
  }
  return success();
}

}  // namespace passmill::compiler::portable
