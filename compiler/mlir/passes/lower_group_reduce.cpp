// A subgroup reduces by a tree: at distance 1, 2, 4 and so on, each lane fetches the value of the
// lane that far above, and combines it with its own if that lane exists. Lane 0 ends up with all of
// them. So no identity is needed, and the order depends only on the width. Lanes 0 then put their
// values in workgroup memory, and every thread folds those, in order.
//
// On Vulkan the width is known only to the device. The memory is sized for subgroups of 8, and if
// there are more subgroups than that allows, they take turns with it.
#include "compiler/mlir/analysis/combiner_laws.h"
#include "compiler/mlir/analysis/index_forms.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/numbers/words.h"
#include "compiler/mlir/rewrites/reductions/combiners.h"
#include "compiler/mlir/rewrites/threads/barriers.h"
#include "compiler/mlir/rewrites/threads/loop_barriers.h"
#include "compiler/mlir/rewrites/threads/once_only.h"

namespace passmill::compiler::portable {
namespace {

// Every Vulkan device that has shuffles has this many lanes.
constexpr int64_t kLeastSubgroup = 4;
constexpr int64_t kNarrowSubgroup = 8;
constexpr int64_t kMaxSubgroupSteps = 7;

// Where a thread stands in its block.
struct Place {
  Value width;
  Value lane;
  Value subgroup;
  Value subgroups;
};

class Reducer {
 public:
  Reducer(gpu::GPUFuncOp kernel, Operation* at, unsigned width, unsigned index_bits)
      : kernel_(kernel),
        block_(blockSizeOf(kernel)),
        width_(width),
        words_(index_bits),
        builder_(at->getLoc(), at) {}

  Builder& builder() { return builder_; }

  Value blockExtent(Id axis) {
    if (block_) return constant(block_->at(axis));
    return gpu::BlockDimOp::create(builder_, static_cast<gpu::Dimension>(axis));
  }

  Place place() {
    if (width_ == 0) {
      const Type index = builder_.getIndexType();
      const Value width = gpu::SubgroupSizeOp::create(builder_, index, nullptr);
      return {.width = width,
              .lane = gpu::LaneIdOp::create(builder_, index, nullptr),
              .subgroup = gpu::SubgroupIdOp::create(builder_, index, nullptr),
              .subgroups = gpu::NumSubgroupsOp::create(builder_, index, nullptr)};
    }
    const Value thread = threadInBlock();
    const Value width = constant(width_);
    return {.width = width,
            .lane = builder_.createOrFold<arith::RemUIOp>(thread, width),
            .subgroup = builder_.createOrFold<arith::DivUIOp>(thread, width),
            .subgroups = builder_.createOrFold<arith::CeilDivUIOp>(threads(), width)};
  }

  // Every lane gets the result.
  SmallVector<Value> overSubgroup(ValueRange values, const Combiner& combine) {
    const Place here = place();
    const Value live = liveLanes(here);
    return shuffle(toLaneZero(values, combine, here, live), constant(0), live);
  }

  // Lanes that differ only in the bits from `stride` up to `stride * size` form a cluster.
  SmallVector<Value> overClusters(ValueRange values, const Combiner& combine, int64_t size,
                                  int64_t stride) {
    const Place here = place();
    const auto byShuffles = [&] {
      const Value live = liveLanes(here);
      return acrossCluster(values, combine, size, stride, here.lane, live,
                           [&](ValueRange own, Value from) { return shuffle(own, from, live); });
    };
    if (width_ != 0 || size * stride <= kLeastSubgroup) return byShuffles();
    const Value narrow = isLess(builder_, here.width, constant(size * stride));
    const Value wide = isLess(builder_, constant((size * stride) - 1), here.width);
    return branch(builder_, narrow, branch(builder_, wide, values, byShuffles), [&] {
      Value buffer;
      return acrossCluster(values, combine, size, stride, threadInBlock(), threads(),
                           [&](ValueRange own, Value from) { return exchange(own, from, buffer); });
    });
  }

  // Whether overBlock has one.
  [[nodiscard]] bool needsBarrier() const { return mostThreads() > width_; }

  // Every thread gets the result.
  SmallVector<Value> overBlock(ValueRange values, const Combiner& combine) {
    if (!needsBarrier()) return overSubgroup(values, combine);
    const Place here = place();
    const SmallVector<Value> own =
        words_.pack(builder_, toLaneZero(values, combine, here, liveLanes(here)));
    const int64_t slots =
        llvm::divideCeilSigned(mostThreads(), width_ != 0 ? width_ : kNarrowSubgroup);
    const Value buffer =
        addBuffer(kernel_, gpu::AddressSpace::Workgroup, {slots, static_cast<int64_t>(own.size())},
                  builder_.getI32Type());

    const auto takeTurn = [&](Value first, ValueRange so_far) {
      const Value slot = builder_.createOrFold<arith::SubIOp>(here.subgroup, first);
      const Value mine =
          arith::CmpIOp::create(builder_, arith::CmpIPredicate::ult, slot, constant(slots));
      branch(builder_, both(builder_, mine, isZero(builder_, here.lane)), {}, [&] {
        storeWords(own, buffer, slot);
        return SmallVector<Value>();
      });
      gpu::BarrierOp::create(builder_);
      const auto read = [&](Value from) { return loadWords(buffer, from, values.getTypes()); };
      const SmallVector<Value> head = read(constant(0));
      const SmallVector<Value> start = branch(builder_, isLess(builder_, constant(0), first), head,
                                              [&] { return combine(builder_, so_far, head); });
      const Value left = builder_.createOrFold<arith::SubIOp>(here.subgroups, first);
      SmallVector<Value> folded =
          loop(builder_, constant(1), builder_.createOrFold<arith::MinUIOp>(left, constant(slots)),
               constant(1), start,
               [&](Value from, ValueRange sum) { return combine(builder_, sum, read(from)); });
      // The next turn, or the next time round a loop, writes the slots again.
      if (width_ == 0 || builder_.getInsertionBlock() != &kernel_.front())
        gpu::BarrierOp::create(builder_);
      return folded;
    };
    if (width_ != 0) return takeTurn(constant(0), values);
    return loop(builder_, constant(0), here.subgroups, constant(slots), values, takeTurn);
  }

 private:
  Value constant(int64_t value) { return indexConstant(builder_, value); }

  Value threadInBlock() {
    Value thread = constant(0);
    for (Id id = kIdCount - 1; id >= kThreadX; --id) {
      if (block_ && block_->at(id - kThreadX) == 1) continue;
      const Value outer = builder_.createOrFold<arith::MulIOp>(thread, blockExtent(id - kThreadX));
      thread = builder_.createOrFold<arith::AddIOp>(readId(builder_, id), outer);
    }
    return thread;
  }

  [[nodiscard]] int64_t mostThreads() const {
    return block_ ? (*block_)[0] * (*block_)[1] * (*block_)[2] : kMaxBlockThreads;
  }

  Value threads() {
    const Value plane = builder_.createOrFold<arith::MulIOp>(blockExtent(0), blockExtent(1));
    return builder_.createOrFold<arith::MulIOp>(plane, blockExtent(2));
  }

  // The last subgroup of a block may be partial.
  Value liveLanes(const Place& here) {
    if (width_ == 0) {
      const Value one = arith::ConstantIntOp::create(builder_, 1, 32);
      return asIndex(
          builder_, gpu::SubgroupReduceOp::create(builder_, one, gpu::AllReduceOperation::ADD, true)
                        .getResult());
    }
    const Value all = threads();
    if (getConstantIntValue(all).value_or(1) % width_ == 0) return here.width;
    const Value before = builder_.createOrFold<arith::MulIOp>(here.subgroup, here.width);
    return builder_.createOrFold<arith::MinUIOp>(builder_.createOrFold<arith::SubIOp>(all, before),
                                                 here.width);
  }

  SmallVector<Value> shuffle(ValueRange values, Value lane, Value live) {
    const Value from = builder_.createOrFold<arith::IndexCastUIOp>(builder_.getI32Type(), lane);
    const Value count = builder_.createOrFold<arith::IndexCastUIOp>(builder_.getI32Type(), live);
    SmallVector<Value> words = words_.pack(builder_, values);
    for (Value& word : words)
      word = gpu::ShuffleOp::create(builder_, word, from, count, gpu::ShuffleMode::IDX)
                 .getShuffleResult();
    return words_.unpack(builder_, words, values.getTypes());
  }

  void storeWords(ValueRange words, Value buffer, Value slot) {
    for (const auto [index, word] : llvm::enumerate(words)) {
      memref::StoreOp::create(builder_, word, buffer,
                              ValueRange{slot, constant(static_cast<int64_t>(index))});
    }
  }

  SmallVector<Value> loadWords(Value buffer, Value slot, TypeRange types) {
    SmallVector<Value> words;
    for (int64_t index = 0; index < cast<MemRefType>(buffer.getType()).getDimSize(1); ++index)
      words.push_back(memref::LoadOp::create(builder_, buffer, ValueRange{slot, constant(index)}));
    return words_.unpack(builder_, words, types);
  }

  // A shuffle among all the threads of the block. `buffer` is made at the first use.
  SmallVector<Value> exchange(ValueRange values, Value thread, Value& buffer) {
    const SmallVector<Value> words = words_.pack(builder_, values);
    if (!buffer) {
      buffer =
          addBuffer(kernel_, gpu::AddressSpace::Workgroup,
                    {mostThreads(), static_cast<int64_t>(words.size())}, builder_.getI32Type());
    }
    storeWords(words, buffer, threadInBlock());
    gpu::BarrierOp::create(builder_);
    SmallVector<Value> fetched = loadWords(buffer, thread, values.getTypes());
    gpu::BarrierOp::create(builder_);
    return fetched;
  }

  // A butterfly. If the last cluster lacks lanes, only its first has all the values in the end.
  SmallVector<Value> acrossCluster(SmallVector<Value> values, const Combiner& combine, int64_t size,
                                   int64_t stride, Value lane, Value live,
                                   function_ref<SmallVector<Value>(ValueRange, Value)> fetch) {
    const bool whole = block_ && mostThreads() % (size * stride) == 0;
    for (int64_t distance = stride; distance < stride * size; distance *= 2) {
      Value partner = arith::XOrIOp::create(builder_, lane, constant(distance));
      const Value exists = whole ? Value() : isLess(builder_, partner, live);
      if (exists) partner = arith::SelectOp::create(builder_, exists, partner, lane);
      const SmallVector<Value> other = fetch(values, partner);
      values = branch(builder_, exists, values, [&] { return combine(builder_, values, other); });
    }
    if (whole) return values;
    return fetch(values, arith::AndIOp::create(builder_, lane, constant(~((size - 1) * stride))));
  }

  SmallVector<Value> toLaneZero(ValueRange values, const Combiner& combine, const Place& here,
                                Value live) {
    const auto step = [&](Value distance, ValueRange own) {
      const Value above = arith::AddIOp::create(builder_, here.lane, distance);
      const Value exists = isLess(builder_, above, live);
      const SmallVector<Value> other =
          shuffle(own, arith::SelectOp::create(builder_, exists, above, here.lane), live);
      return branch(builder_, exists, own, [&] { return combine(builder_, own, other); });
    };
    if (width_ == 0) {
      return loop(builder_, constant(0), constant(kMaxSubgroupSteps), constant(1), values,
                  [&](Value power, ValueRange own) {
                    const Value distance = arith::ShLIOp::create(builder_, constant(1), power);
                    return branch(builder_, isLess(builder_, distance, here.width), own,
                                  [&] { return step(distance, own); });
                  });
    }
    SmallVector<Value> own = values;
    const int64_t lanes = std::min(width_, getConstantIntValue(threads()).value_or(width_));
    for (int64_t distance = 1; distance < lanes; distance *= 2) own = step(constant(distance), own);
    return own;
  }

  gpu::GPUFuncOp kernel_;
  std::optional<BlockSize> block_;
  // 0 if it is read at run time.
  int64_t width_;
  Words words_;
  Builder builder_;
};

// Thread j has iteration j, then the one a block further on, and so on.
SmallVector<Value> reduceLoop(scf::ParallelOp parallel, const MappedLoop::Dimension& dimension,
                              Reducer& reducer) {
  Builder& builder = reducer.builder();
  const Combiner combine = combinerOf(parallel);
  const Value count = tripCountOf(builder, dimension.lower, dimension.upper, dimension.step);
  const Value first = readId(builder, dimension.id);
  const Value stride = reducer.blockExtent(dimension.id - kThreadX);
  IdSet others;
  for (Id id = kThreadX; id < kIdCount; ++id) {
    others[id] = id != dimension.id && !isOneInteger(reducer.blockExtent(id - kThreadX));
  }
  const auto iterate = [&](Value iteration) {
    return inlineCopy(builder, *parallel.getBody(), variableAt(builder, dimension, iteration));
  };
  const auto accumulate = [&] {
    SmallVector<Value> head = iterate(first);
    if (getConstantIntValue(count).value_or(INT64_MAX) <= getConstantIntValue(stride).value_or(0))
      return head;
    return loop(
        builder, arith::AddIOp::create(builder, first, stride), count, stride, head,
        [&](Value iteration, ValueRange sum) { return combine(builder, sum, iterate(iteration)); });
  };

  const SmallVector<Value> initial = parallel.getInitVals();
  const auto withInitial = [&](const SmallVector<Value>& total) {
    return parallel->hasAttr(kNoInitialAttribute) ? total : combine(builder, initial, total);
  };
  if (others.none() &&
      getConstantIntValue(count).value_or(0) >= getConstantIntValue(stride).value_or(INT64_MAX)) {
    const SmallVector<Value> own = accumulate();
    return own.empty() ? own : withInitial(reducer.overBlock(own, combine));
  }
  const Value takes_part =
      both(builder, isLess(builder, first, count), idsAreZero(builder, others));
  const SmallVector<Value> identity = identityOf(builder, parallel);
  if (!identity.empty() || initial.empty()) {
    const SmallVector<Value> own = branch(builder, takes_part, identity, accumulate);
    return own.empty() ? own : withInitial(reducer.overBlock(own, combine));
  }
  SmallVector<Value> own = branch(builder, takes_part, initial, accumulate);
  own.push_back(takes_part);
  SmallVector<Value> total = reducer.overBlock(own, ifPresent(combine));
  const Value any = total.pop_back_val();
  return branch(builder, any, initial, [&] { return withInitial(total); });
}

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
      Reducer reducer(kernel, op, subgroup_size_, index_bits_);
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
    const bool synchronized = Reducer(kernel, loop, subgroup_size_, index_bits_).needsBarrier();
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

  static SmallVector<Value> lower(Operation* op, Reducer& reducer) {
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
Applies, in a kernel, to gpu.all_reduce and to an scf.parallel that is mapped to one thread dimension.
In the latter, thread j has iteration j, and any beyond the block in strides. Every thread gets the
result. The values may be numbers or vectors of any size, and several at once. The combiner must be
associative and commutative, and needs no identity. A barrier stands before and after such a loop
where another thread may use one of its elements. A loop's combiner is tried on a few numbers, and it
is an error if that shows that the threads would not get the result of running the loop in order.

Values move between lanes as 32-bit words. Workgroup memory holds one value for each subgroup, behind
one barrier, or two in a loop or on Vulkan. A block may have any size. All of its threads must reach
the reduction; one that may be under a divergent branch is an error unless it is marked uniform.

With subgroup-size=0 the width is read at run time. With a size, gpu.subgroup_reduce and the subgroup
ids are lowered too. The default pipeline gives the target's size and the bits of its index.

A gpu.subgroup_reduce under a branch reduces the lanes that take the branch. A cluster wider than the
given size is an error. With no size, clusters are lowered to shuffles, and go through workgroup memory
on a device that turns out too narrow.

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
