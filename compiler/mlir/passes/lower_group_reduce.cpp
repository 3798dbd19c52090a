// Finds a kernel's reductions, checks them, and makes all the threads reach them. GroupReducer
// builds the code.
#include "compiler/mlir/analysis/combiner_laws.h"
#include "compiler/mlir/analysis/index_forms.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/numbers/words.h"
#include "compiler/mlir/rewrites/reductions/group_reducer.h"
#include "compiler/mlir/rewrites/threads/barriers.h"
#include "compiler/mlir/rewrites/threads/loop_barriers.h"
#include "compiler/mlir/rewrites/threads/once_only.h"

namespace passmill::compiler::portable {
namespace {

bool isMappedLoop(Operation* op) { return isa<scf::ParallelOp>(op) && hasMapping(op); }

bool keepsAllBusy(Operation* loop, const MappedLoop::Dimension& dimension) {
  const Extents extents = extentsOf(loop->getParentOfType<gpu::GPUFuncOp>());
  const auto [trips, exact] = IndexForms::ofThreads(extents).tripCount(dimension);
  return exact && (varyingIds(extents) & kThreadIds).reset(dimension.id).none() &&
         extents.at(dimension.id) > 0 && trips.value_or(1) % extents.at(dimension.id) == 0;
}

// The tree keeps the order of the threads, which is that of the iterations unless the loop strides.
LogicalResult checkCombiners(scf::ParallelOp loop, const MappedLoop::Dimension& dimension) {
  const BrokenLaw broken = lawBrokenBy(loop);
  if (broken == BrokenLaw::kNone) return success();
  if (broken == BrokenLaw::kAssociative)
    return loop.emitOpError("is mapped, and has a combiner that is not associative");
  const Extents extents = extentsOf(loop->getParentOfType<gpu::GPUFuncOp>());
  const std::optional<int64_t> trips = IndexForms::ofThreads(extents).tripCount(dimension).first;
  if (trips && *trips <= extents.at(dimension.id)) return success();
  return loop.emitOpError(
      "may have more iterations than threads, and has a combiner that is not commutative");
}

bool listsValuesOf(Attribute list, TypeRange types) {
  return isa<ArrayAttr>(list) &&
         llvm::all_of_zip(cast<ArrayAttr>(list), types, [](Attribute value, Type type) {
           return isa<TypedAttr>(value) && cast<TypedAttr>(value).getType() == type;
         });
}

class LowerGroupReduce : public ModulePass<LowerGroupReduce, kLowerGroupReduce> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerGroupReduce)

  LowerGroupReduce() = default;
  LowerGroupReduce(const LowerGroupReduce& other) : ModulePass(other) {}

  LogicalResult transform(ModuleOp module) {
    if (subgroup_size_ > 128 || (subgroup_size_ != 0 && !llvm::isPowerOf2_32(subgroup_size_)) ||
        (index_bits_ != 32 && index_bits_ != 64)) {
      return module.emitError(
          "subgroup-size must be 0 or a power of 2 up to 128, and index-bits 32 or 64");
    }
    return failure(module.walk([&](gpu::GPUFuncOp kernel) { return WalkResult(lowerIn(kernel)); })
                       .wasInterrupted());
  }

 private:
  LogicalResult lowerIn(gpu::GPUFuncOp kernel) {
    SmallVector<Operation*> ops;
    kernel.walk([&](Operation* op) {
      auto reduce = dyn_cast<gpu::SubgroupReduceOp>(op);
      const bool subgroup =
          reduce || isa<gpu::SubgroupIdOp, gpu::SubgroupSizeOp, gpu::NumSubgroupsOp>(op);
      if (isa<gpu::AllReduceOp>(op) || isMappedLoop(op) || (subgroup && subgroup_size_ != 0) ||
          (reduce && reduce.getClusterSize())) {
        ops.push_back(op);
      }
    });
    if (ops.empty()) return success();
    const Divergence divergence(kernel);
    for (Operation* op : ops) {
      if (failed(check(op, divergence))) return failure();
    }
    for (Operation* op : ops) {
      if (isMappedLoop(op) && failed(prepareLoop(kernel, cast<scf::ParallelOp>(op))))
        return failure();
      if (auto reduce = dyn_cast<gpu::SubgroupReduceOp>(op); reduce && failed(gatherLanes(reduce)))
        return failure();
    }
    for (Operation* op : ops) {
      GroupReducer reducer(kernel, Builder(op->getLoc(), op), subgroup_size_, index_bits_);
      op->replaceAllUsesWith(lower(op, reducer));
      op->erase();
    }
    return success();
  }

  LogicalResult prepareLoop(gpu::GPUFuncOp kernel, scf::ParallelOp loop) {
    // What an iteration allocates is its own, wherever it asks for it.
    SmallVector<Operation*> allocations;
    loop.walk([&](Operation* op) {
      if (!isa<memref::AllocOp, memref::AllocaOp>(op)) return;
      const auto type = cast<MemRefType>(op->getResult(0).getType());
      if (localSpaceOf(type) == gpu::AddressSpace::Workgroup && type.hasStaticShape() &&
          type.getLayout().isIdentity()) {
        allocations.push_back(op);
      }
    });
    for (Operation* op : allocations) {
      if (failed(hoistAllocation(kernel, op, gpu::AddressSpace::Private))) return failure();
    }
    // Around a chunk of lower-reductions, each thread uses only its own part of the scratch buffer.
    if (loop->hasAttr(kNoInitialAttribute)) return success();
    const bool synchronized =
        GroupReducer(kernel, Builder(loop.getLoc(), loop), subgroup_size_, index_bits_)
            .needsBarrier();
    separateFromNeighbours(loop, [&](Operation* op) {
      return synchronized && isMappedLoop(op) && op->getNumResults() > 0;
    });
    return success();
  }

  // Only the lanes that reach a subgroup reduction take part, but all must run its shuffles. So it
  // moves to where all do, with a flag for the lanes that would have reached it.
  LogicalResult gatherLanes(gpu::SubgroupReduceOp reduce) {
    const int64_t span = int64_t{reduce.getClusterSize().value_or(1)} * reduce.getClusterStride();
    const int64_t lanes = subgroup_size_ != 0 ? subgroup_size_ : int64_t{1} << kMaxSubgroupSteps;
    if (span > lanes) {
      return reduce.emitOpError("has clusters that span ")
             << span << " lanes, and the limit is the " << lanes << " of a subgroup";
    }
    const auto scope = subgroup_size_ == 0 && span > kLeastSubgroup ? Divergence::Scope::kBlock
                                                                    : Divergence::Scope::kSubgroup;
    if (reduce.getUniform() && scope == Divergence::Scope::kSubgroup) return success();
    // The flag passes out of each branch as the operation's own operands do.
    Operation* op = reduce;
    const auto leave = [&](Value condition) {
      Builder builder(op->getLoc(), op);
      if (op->getNumOperands() == 1) op->insertOperands(1, condition);
      for (OpOperand& operand : op->getOpOperands()) {
        const Value zero =
            arith::ConstantOp::create(builder, builder.getZeroAttr(operand.get().getType()));
        operand.set(arith::SelectOp::create(builder, condition, operand.get(), zero));
      }
    };
    if (succeeded(makeReachedByAll(op, scope, leave))) return success();
    return op->emitOpError("is in a loop that the threads may not all run equally often")
           << (scope == Divergence::Scope::kSubgroup
                   ? "; if all lanes reach it or none, mark it 'uniform'"
                   : "");
  }

  static LogicalResult check(Operation* op, const Divergence& divergence) {
    if (op->getNumOperands() == 0) return success();
    if (isa<scf::ParallelOp>(op)) {
      const std::optional<MappedLoop> mapped = MappedLoop::match(op);
      if (!mapped || mapped->dimensions.size() != 1 || (mapped->ids & kBlockIds).any()) {
        return op->emitOpError("is in a kernel, so it must have one dimension, mapped to threads");
      }
      if (llvm::any_of(op->getOperands().take_front(3),
                       [&](Value bound) { return divergence.isDivergent(bound); })) {
        return op->emitOpError(
            "is shared by the threads of a block, so they must agree on its bounds");
      }
      if (failed(checkCombiners(cast<scf::ParallelOp>(op), mapped->dimensions.front())))
        return failure();
      if (holdsBarrier(op) && !keepsAllBusy(op, mapped->dimensions.front())) {
        return op->emitOpError(
            "holds a barrier, so it must have one iteration for each thread, or a multiple of "
            "that");
      }
    }
    if (const Attribute given = op->getAttr(kIdentityAttribute);
        given && !listsValuesOf(given, op->getResultTypes())) {
      return op->emitOpError(
          "must have in passmill.identity one constant for each result, of its type");
    }
    if (!llvm::all_of(op->getResultTypes(), Words::canHold))
      return op->emitOpError("must reduce numbers or vectors of them");
    if (isa<gpu::SubgroupReduceOp>(op) || op->hasAttr("uniform") || divergence.isReachedByAll(op))
      return success();
    return op->emitOpError("may be reached by only some of the threads")
           << (isa<scf::ParallelOp>(op) ? "" : "; if all reach it or none, mark it 'uniform'");
  }

  static SmallVector<Value> lower(Operation* op, GroupReducer& reducer) {
    if (isa<gpu::SubgroupIdOp>(op)) return {reducer.place().subgroup};
    if (isa<gpu::SubgroupSizeOp>(op)) return {reducer.place().width};
    if (isa<gpu::NumSubgroupsOp>(op)) return {reducer.place().subgroups};
    if (auto reduce = dyn_cast<gpu::SubgroupReduceOp>(op)) {
      Combiner combine = combinerOf(reduce.getOp());
      if (op->getNumOperands() > 1) combine = ifPresent(combine);
      const std::optional<uint32_t> cluster = reduce.getClusterSize();
      return {(cluster ? reducer.overClusters(op->getOperands(), combine, *cluster,
                                              reduce.getClusterStride())
                       : reducer.overSubgroup(op->getOperands(), combine))
                  .front()};
    }
    if (auto reduce = dyn_cast<gpu::AllReduceOp>(op)) {
      const std::optional<gpu::AllReduceOperation> kind = reduce.getOp();
      return reducer.overBlock(reduce.getValue(),
                               kind ? combinerOf(*kind) : combinerOf(reduce.getBody()));
    }
    const std::optional<MappedLoop> mapped = MappedLoop::match(op);
    return mapped ? reduceLoop(cast<scf::ParallelOp>(op), mapped->dimensions.front(), reducer)
                  : SmallVector<Value>();
  }

  Option<unsigned> subgroup_size_{*this, "subgroup-size", llvm::cl::init(0)};
  Option<unsigned> index_bits_{*this, "index-bits", llvm::cl::init(64)};
};

}  // namespace

const OwnPass kLowerGroupReduce = {
    .name = "lower-group-reduce",
    .summary = "reduce over a block with subgroup shuffles, for any combiner",
    .documentation = R"(
Applies to two kinds of reduction in a kernel: gpu.all_reduce, and an scf.parallel that is mapped to
one dimension of threads. In such a loop, thread j runs iteration j, then the iteration one block
width further, and so on. Every thread gets the result.

A subgroup (a warp or a wave) is the threads that can exchange values by shuffles, and each of them
is a lane. Each subgroup first reduces its own values, which move between lanes as 32-bit words. The
subgroups' results then meet in workgroup memory, one value for each. That takes one barrier, or two
in a loop or on Vulkan. A mapped loop also gets a barrier before or after it, where another thread
may use one of the elements that it uses.

What can be reduced:
- The values may be numbers or vectors of any size, and several at once. The block may have any
  size.
- The combiner, which is the operation that joins two values, must be associative and commutative.
  It needs no identity.
- A loop's combiner is tested on a few numbers. It is an error if they show that the threads would
  not get the result of running the loop in order.
- All threads of the block must reach the reduction. One that may be under a branch that only some
  threads take is an error, unless it is marked uniform.

Options:
- subgroup-size is the number of lanes. With 0, the kernel reads it at run time. With any other
  size, gpu.subgroup_reduce and the operations that read subgroup ids are lowered too.
- index-bits is the width of an index. The default pipeline passes the target's values of both.

For gpu.subgroup_reduce:
- Under a branch, it reduces the lanes that take the branch.
- A cluster wider than a given subgroup-size is an error.
- With subgroup-size=0, clusters are lowered to shuffles. On a device whose subgroups turn out too
  narrow, they go through workgroup memory instead.

before
  gpu.module @kernels {
    gpu.func @total(%data: memref<96xi64>) kernel attributes {known_block_size = array<i32: 96, 1, 1>} {
      %t = gpu.thread_id x
      %x = memref.load %data[%t] : memref<96xi64>
      %sum = gpu.all_reduce add %x {} : (i64) -> i64
      memref.store %sum, %data[%t] : memref<96xi64>
      gpu.return
    }
  }
after
  gpu.func @total(...) workgroup(... memref<12x2xi32, #gpu.address_space<workgroup>>)
    gpu.shuffle ... : i32
    gpu.shuffle ... : i32
    gpu.barrier

unchanged: a subgroup reduction, which a device that chooses its own width has an instruction for.
  gpu.module @kernels {
    gpu.func @f(%x: f32, %out: memref<f32>) kernel {
      %sum = gpu.subgroup_reduce add %x : (f32) -> f32
      memref.store %sum, %out[] : memref<f32>
      gpu.return
    }
  }
)",
    .create = LowerGroupReduce::create,
};

}  // namespace passmill::compiler::portable
