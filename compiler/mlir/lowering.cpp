#include "compiler/mlir/lowering.h"

#include <mlir/Dialect/SCF/Transforms/Transforms.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/launch_plan.h"
#include "compiler/mlir/pipeline.h"
#include "compiler/rewrites/building.h"
#include "compiler/rewrites/combiners.h"
#include "compiler/rewrites/structured_vectors.h"

namespace passmill::compiler::portable {
namespace {

// Moves all that the device runs into one gpu.module. A name that two modules define gets a number.
gpu::GPUModuleOp gatherKernels(ModuleOp module) {
  SmallVector<gpu::GPUModuleOp> sources;
  module.walk([&](gpu::GPUModuleOp source) { sources.push_back(source); });
  if (sources.empty()) {
    Builder builder = Builder::atBlockBegin(module.getLoc(), module.getBody());
    auto all = gpu::GPUModuleOp::create(builder, "passmill.kernels");
    all.getBody()->getOperations().splice(all.getBody()->end(), module.getBody()->getOperations(),
                                          std::next(all->getIterator()), module.getBody()->end());
    return all;
  }
  gpu::GPUModuleOp all = sources.front();
  SymbolTable names(all);
  for (gpu::GPUModuleOp source : llvm::drop_begin(sources)) {
    SmallVector<Operation*> moving;
    for (Operation& op : llvm::make_early_inc_range(*source.getBody())) {
      auto symbol = dyn_cast<SymbolOpInterface>(op);
      Operation* rival = symbol ? names.lookup(symbol.getName()) : nullptr;
      auto function = dyn_cast<FunctionOpInterface>(op);
      // Two copies of one global or declaration stand for one thing.
      if (rival != nullptr && (!function || function.isExternal()) &&
          OperationEquivalence::isEquivalentTo(rival, &op, OperationEquivalence::IgnoreLocations)) {
        op.erase();
        continue;
      }
      if (rival != nullptr) {
        unsigned number = 1;
        const auto name = StringAttr::get(
            module.getContext(),
            SymbolTable::generateSymbolName<32>(
                symbol.getName(),
                [&](StringRef taken) { return names.lookup(taken) || source.lookupSymbol(taken); },
                number));
        (void)SymbolTable::replaceAllSymbolUses(&op, name, module);
        symbol.setName(name);
      }
      moving.push_back(&op);
    }
    for (Operation* op : moving) {
      op->moveBefore(all.getBody(), all.getBody()->end());
      if (isa<SymbolOpInterface>(op)) names.insert(op);
    }
  }
  module.walk([&](gpu::LaunchFuncOp launch) {
    launch.setKernelAttr(
        SymbolRefAttr::get(all.getNameAttr(), {FlatSymbolRefAttr::get(launch.getKernelName())}));
  });
  all->moveBefore(module.getBody(), module.getBody()->begin());
  return all;
}

// One thread runs all the iterations, in order.
void serialize(scf::ParallelOp parallel) {
  Builder builder(parallel.getLoc(), parallel);
  const Combiner combine = combinerOf(parallel);
  const scf::LoopNest nest = scf::buildLoopNest(
      builder, parallel.getLoc(), parallel.getLowerBound(), parallel.getUpperBound(),
      parallel.getStep(), parallel.getInitVals(),
      [&](OpBuilder& inside, Location at, ValueRange variables, ValueRange sums) {
        Builder body(at, inside);
        return combine(body, sums, inlineCopy(body, *parallel.getBody(), variables));
      });
  parallel.replaceAllUsesWith(nest.results);
  parallel.erase();
}

// What both vendors' lowerings lack, or would get wrong.
LogicalResult simplify(gpu::GPUFuncOp kernel) {
  const std::optional<BlockSize> block = blockSizeOf(kernel);
  const WalkResult walked = kernel.walk([&](Operation* op) -> WalkResult {
    IRRewriter rewriter(op);
    Builder builder(op->getLoc(), op);
    if (auto extent = dyn_cast<gpu::BlockDimOp>(op); extent && block) {
      rewriter.replaceOp(
          op, indexConstant(builder, block->at(static_cast<size_t>(extent.getDimension()))));
    } else if (auto id = dyn_cast<gpu::GlobalIdOp>(op); id && block) {
      const auto axis = static_cast<Id>(id.getDimension());
      const Value group = readId(builder, axis);
      const Value first =
          arith::MulIOp::create(builder, group, indexConstant(builder, block->at(axis)));
      rewriter.replaceOp(op,
                         arith::AddIOp::create(builder, first, readId(builder, kThreadX + axis)));
    } else if (auto both = dyn_cast<math::SincosOp>(op)) {
      // LLVM's sincos is the hardware's approximation.
      rewriter.replaceOp(
          op, ValueRange{math::SinOp::create(builder, both.getOperand(), both.getFastmath()),
                         math::CosOp::create(builder, both.getOperand(), both.getFastmath())});
    } else if (auto serial = dyn_cast<scf::ForallOp>(op)) {
      if (failed(scf::forallToForLoop(rewriter, serial)))
        return op->emitOpError("cannot be run by one thread");
    } else if (auto parallel = dyn_cast<scf::ParallelOp>(op)) {
      serialize(parallel);
    } else if (isa<memref::AllocaOp, memref::AllocOp>(op)) {
      const auto type = cast<MemRefType>(op->getResult(0).getType());
      if (!type.hasStaticShape() || !type.getLayout().isIdentity()) {
        return op->emitOpError("is in a kernel, so its shape must be static and its layout plain");
      }
    }
    return WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();

  SmallVector<Operation*> allocations;
  kernel.walk([&](Operation* op) {
    if (isa<memref::AllocaOp, memref::AllocOp>(op)) allocations.push_back(op);
  });
  for (Operation* op : allocations) {
    hoistAllocation(kernel, op,
                    localSpaceOf(op->getResult(0).getType()).value_or(gpu::AddressSpace::Private));
  }
  return success();
}

}  // namespace

gpu::GPUModuleOp prepareKernels(ModuleOp module, const MlirTarget& target, const JobContext& job) {
  job.watch.start(Stage::kMlir, "plan-launches");
  gpu::GPUModuleOp kernels = gatherKernels(module);
  if (failed(planLaunches(module, target, job.result))) return {};
  for (Operation& op : llvm::make_early_inc_range(*module.getBody())) {
    if (&op != kernels) op.erase();
  }
  kernels.removeTargetsAttr();

  job.watch.start(Stage::kMlir, "simplify-kernels");
  for (const gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    if (failed(simplify(kernel))) return {};
  }
  const auto uses = [&](StringRef dialect) {
    return kernels
        .walk([&](Operation* op) {
          return op->getName().getDialectNamespace() == dialect ? WalkResult::interrupt()
                                                                : WalkResult::advance();
        })
        .wasInterrupted();
  };
  if (uses("affine") && failed(runPipeline(module, "lower-affine", job))) return {};
  if (uses("vector")) {
    if (failed(runPipeline(module, "convert-vector-to-scf{full-unroll=true},lower-affine", job)))
      return {};
    job.watch.start(Stage::kMlir, "lower-vectors");
    lowerStructuredVectors(kernels);
  }
  return kernels;
}

}  // namespace passmill::compiler::portable
