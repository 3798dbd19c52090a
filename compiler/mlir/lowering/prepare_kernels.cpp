#include "compiler/mlir/lowering/prepare_kernels.h"

#include <mlir/Dialect/SCF/Transforms/Transforms.h>

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering/gather_kernels.h"
#include "compiler/mlir/lowering/higher_dialects.h"
#include "compiler/mlir/lowering/launch_plan.h"
#include "compiler/mlir/lowering/noalias.h"
#include "compiler/mlir/passes/pipeline.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/reductions/combiners.h"
#include "compiler/mlir/rewrites/vectors/structured.h"

namespace passmill::compiler::portable {
namespace {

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

// What upstream's lowerings lack, or would get wrong.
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
  if (walked.wasInterrupted() || failed(makeAllocationsReusable(kernel))) return failure();

  SmallVector<Operation*> allocations;
  kernel.walk([&](Operation* op) {
    if (isa<memref::AllocaOp, memref::AllocOp>(op)) allocations.push_back(op);
  });
  return success(llvm::all_of(allocations, [&](Operation* op) {
    const std::optional<gpu::AddressSpace> asked = localSpaceOf(op->getResult(0).getType());
    return succeeded(hoistAllocation(kernel, op, asked.value_or(gpu::AddressSpace::Private)));
  }));
}

}  // namespace

gpu::GPUModuleOp prepareKernels(ModuleOp module, const VendorFacts& vendor,
                                const OwnPreparation& own, const JobContext& job,
                                KernelTable& table) {
  job.watch.start(Stage::kMlir, "plan-launches");
  gpu::GPUModuleOp kernels = gatherKernels(module);
  if (failed(checkHigherDialects(kernels, vendor.dialect, job.target))) return {};
  for (const gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    if (failed(own.before_planning(kernel))) return {};
  }
  settleNoalias(module, vendor);
  if (failed(planLaunches(module, vendor, table))) return {};
  for (Operation& op : llvm::make_early_inc_range(*module.getBody())) {
    if (&op != kernels) op.erase();
  }
  kernels.removeTargetsAttr();

  job.watch.start(Stage::kMlir, "simplify-kernels");
  for (const gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    if (failed(simplify(kernel)) || failed(own.simplify_kernel(kernel))) return {};
  }
  own.simplify_module(kernels);
  if (usesDialect(kernels, "affine") && failed(runPipeline(module, "lower-affine", job))) return {};
  if (usesDialect(kernels, "vector")) {
    lowerMaskedAccesses(kernels);
    if (failed(runPipeline(module, "convert-vector-to-scf{full-unroll=true},lower-affine", job)))
      return {};
    job.watch.start(Stage::kMlir, "lower-vectors");
    lowerStructuredVectors(kernels);
  }
  return kernels;
}

}  // namespace passmill::compiler::portable
