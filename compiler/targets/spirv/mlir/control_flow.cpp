#include "compiler/targets/spirv/mlir/control_flow.h"

#include <mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/IR/Dominance.h>

#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {
namespace {

// Moves the block's operations to the insertion point. Returns what its terminator yields.
SmallVector<Value> inlineBlock(Builder& builder, Block& block) {
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), block.getOperations(), block.begin(), std::prev(block.end()));
  return block.getTerminator()->getOperands();
}

void inlineRegion(Operation* op) {
  if (!op->getRegion(0).hasOneBlock()) return;
  Builder builder(op->getLoc(), op);
  op->replaceAllUsesWith(inlineBlock(builder, op->getRegion(0).front()));
  op->erase();
}

void replaceByConditions(scf::IndexSwitchOp choice) {
  Builder builder(choice.getLoc(), choice);
  const auto yield = [&](ValueRange results) {
    if (builder.getInsertionBlock() == choice->getBlock()) {
      choice.replaceAllUsesWith(results);
    } else {
      scf::YieldOp::create(builder, results);
    }
  };
  for (auto [value, region] : llvm::zip(choice.getCases(), choice.getCaseRegions())) {
    // No index of 32 bits has another value.
    if (!llvm::isInt<32>(value) && !llvm::isUInt<32>(value)) continue;
    const Value chosen = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, choice.getArg(),
                                               indexConstant(builder, value));
    auto condition = scf::IfOp::create(builder, choice.getResultTypes(), chosen,
                                       /*addThenBlock=*/false, /*addElseBlock=*/true);
    condition.getThenRegion().takeBody(region);
    yield(condition.getResults());
    builder.setInsertionPointToStart(condition.elseBlock());
  }
  yield(inlineBlock(builder, choice.getDefaultBlock()));
  choice.erase();
}

// Lifting casts the flag to an index, which has 32 bits. So a wider one becomes its case's number.
void narrowFlag(cf::SwitchOp choice) {
  const std::optional<DenseIntElementsAttr> cases = choice.getCaseValues();
  if (!cases || choice.getFlag().getType().getWidth() <= 32) return;
  Builder builder(choice.getLoc(), choice);
  const Number flag(builder, choice.getFlag());
  const auto numbers = llvm::to_vector(llvm::seq(static_cast<int32_t>(cases->size())));
  Number chosen(builder, arith::ConstantIntOp::create(builder, cases->size(), 32));
  for (const auto& [number, value] : llvm::zip(numbers, *cases)) {
    const Number wanted(builder, arith::ConstantIntOp::create(builder, flag.type(), value));
    chosen = select(equal(flag, wanted), number, chosen);
  }
  choice.getFlagMutable().assign(chosen);
  choice.setCaseValuesAttr(builder.getI32VectorAttr(numbers));
}

void guardIfEmpty(scf::ForOp counted) {
  const std::optional<APInt> trips = counted.getStaticTripCount();
  if (counted.getNumResults() == 0 || (trips && !trips->isZero())) return;
  Builder builder(counted.getLoc(), counted);
  const auto less =
      counted.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  const Value runs =
      arith::CmpIOp::create(builder, less, counted.getLowerBound(), counted.getUpperBound());
  const SmallVector<Value> results = branch(builder, runs, counted.getInitArgs(), [&] {
    counted->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
    return SmallVector<Value>(counted.getResults());
  });
  for (auto [own, guarded] : llvm::zip(counted.getResults(), results))
    own.replaceAllUsesExcept(guarded, counted->getNextNode());
}

}  // namespace

LogicalResult liftBranches(ModuleOp module) {
  SmallVector<Region*> regions;
  module.walk([&](Region* region) {
    if (!region->empty() && !region->hasOneBlock() && region->getParentOfType<gpu::GPUModuleOp>())
      regions.push_back(region);
  });
  return success(llvm::all_of(regions, [](Region* region) {
    region->walk(narrowFlag);
    ControlFlowToSCFTransformation transformation;
    DominanceInfo dominance;
    return succeeded(transformCFGToSCF(*region, transformation, dominance));
  }));
}

void conformControlFlow(Operation* root) {
  root->walk([](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<scf::ExecuteRegionOp, memref::AllocaScopeOp>(inlineRegion)
        .Case(replaceByConditions);
  });
}

void guardEmptyLoops(Operation* root) { root->walk(guardIfEmpty); }

}  // namespace passmill::compiler::portable
