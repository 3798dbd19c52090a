#include "compiler/mlir/lowering.h"

#include <mlir/Dialect/SCF/Transforms/Transforms.h>
#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

#include "compiler/mlir/gather_kernels.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/launch_plan.h"
#include "compiler/mlir/pipeline.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/chosen_buffers.h"
#include "compiler/mlir/rewrites/combiners.h"
#include "compiler/mlir/rewrites/linear_block.h"
#include "compiler/mlir/rewrites/local_buffers.h"
#include "compiler/mlir/rewrites/small_floats.h"
#include "compiler/mlir/rewrites/structured_vectors.h"

namespace passmill::compiler::portable {
namespace {

// On Vulkan, a kernel's entry point ABI is what fixes its block.
LogicalResult adoptEntryPointBlock(gpu::GPUFuncOp kernel) {
  const spirv::EntryPointABIAttr abi = spirv::lookupEntryPointABI(kernel);
  if (!abi || !abi.getWorkgroupSize() || abi.getWorkgroupSize().size() != 3) return success();
  const std::optional<BlockSize> block = blockSizeOf(kernel);
  if (block && !llvm::equal(*block, abi.getWorkgroupSize().asArrayRef()))
    return kernel.emitOpError("has another block size in its spirv.entry_point_abi");
  kernel.setKnownBlockSizeAttr(abi.getWorkgroupSize());
  return success();
}

// LLVM has no atomic product, and no arithmetic on small floats.
void updateInLoop(memref::AtomicRMWOp atomic) {
  using enum arith::AtomicRMWKind;
  const arith::AtomicRMWKind kind = atomic.getKind();
  if (kind != mulf && kind != muli && (kind == assign || !isSmallFloat(atomic.getType()))) return;
  if (atomic.getType().getIntOrFloatBitWidth() > 64) return;
  Builder builder(atomic.getLoc(), atomic);
  auto generic =
      memref::GenericAtomicRMWOp::create(builder, atomic.getMemref(), atomic.getIndices());
  builder.setInsertionPointToStart(&generic.getAtomicBody().front());
  memref::AtomicYieldOp::create(
      builder, arith::getReductionOp(kind, builder, atomic.getLoc(), generic.getCurrentValue(),
                                     atomic.getValue()));
  atomic.replaceAllUsesWith(generic.getResult());
  atomic.erase();
}

// Upstream's loop compares and exchanges the element as it is, and LLVM does that only for
// integers.
void exchangeAsInteger(memref::GenericAtomicRMWOp atomic) {
  auto number = dyn_cast<FloatType>(atomic.getType());
  if (!number) return;
  Builder builder(atomic.getLoc(), atomic);
  const Type bits = builder.getIntegerType(number.getWidth());
  // Both types become the same descriptor, so the cast goes away.
  atomic.getMemrefMutable().assign(
      UnrealizedConversionCastOp::create(builder, atomic.getMemref().getType().clone(bits),
                                         atomic.getMemref())
          .getResult(0));
  for (Value value : {atomic.getCurrentValue(), Value(atomic.getResult())}) {
    value.setType(bits);
    builder.setInsertionPointAfterValue(value);
    auto cast = arith::BitcastOp::create(builder, number, value);
    value.replaceAllUsesExcept(cast, cast);
  }
  Operation* yield = atomic.getAtomicBody().front().getTerminator();
  builder.setInsertionPoint(yield);
  yield->setOperand(0, arith::BitcastOp::create(builder, bits, yield->getOperand(0)));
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

bool holdsBuffers(Type type) { return isa<BaseMemRefType>(getElementTypeOrSelf(type)); }

LogicalResult simplifyForVulkan(gpu::GPUFuncOp kernel) {
  const WalkResult walked = kernel.walk([](Operation* op) -> WalkResult {
    if (llvm::none_of(op->getOperandTypes(), holdsBuffers)) return WalkResult::advance();
    return op->emitOpError("uses a buffer of buffers, which Vulkan does not have");
  });
  if (walked.wasInterrupted()) return failure();
  // Their alignments mean nothing where there are no addresses.
  kernel.removeWorkgroupAttribAttrsAttr();
  kernel.removePrivateAttribAttrsAttr();
  numberChosenBuffers(kernel);
  return makeBlockLinear(kernel);
}

}  // namespace

gpu::GPUModuleOp prepareKernels(ModuleOp module, const MlirTarget& target, const JobContext& job) {
  job.watch.start(Stage::kMlir, "plan-launches");
  gpu::GPUModuleOp kernels = gatherKernels(module);
  const bool vulkan = target.dialect == MlirTarget::Dialect::kSpirv;
  for (const gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    if (vulkan && failed(adoptEntryPointBlock(kernel))) return {};
  }
  if (failed(planLaunches(module, target, job.result))) return {};
  for (Operation& op : llvm::make_early_inc_range(*module.getBody())) {
    if (&op != kernels) op.erase();
  }
  kernels.removeTargetsAttr();

  job.watch.start(Stage::kMlir, "simplify-kernels");
  for (const gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    if (failed(simplify(kernel)) || (vulkan && failed(simplifyForVulkan(kernel)))) return {};
  }
  if (!vulkan) {
    kernels.walk(updateInLoop);
    kernels.walk(exchangeAsInteger);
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
    lowerMaskedAccesses(kernels);
    if (failed(runPipeline(module, "convert-vector-to-scf{full-unroll=true},lower-affine", job)))
      return {};
    job.watch.start(Stage::kMlir, "lower-vectors");
    lowerStructuredVectors(kernels);
  }
  return kernels;
}

}  // namespace passmill::compiler::portable
