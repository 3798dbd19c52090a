#include "compiler/mlir/rewrites/reductions/group_reducer.h"

#include "compiler/mlir/attributes.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

constexpr int64_t kNarrowSubgroup = 8;

}  // namespace

GroupReducer::GroupReducer(gpu::GPUFuncOp kernel, const Builder& at, unsigned width,
                           unsigned index_bits)
    : kernel_(kernel),
      block_(blockSizeOf(kernel)),
      width_(width),
      words_(index_bits),
      builder_(at) {}

Value GroupReducer::blockExtent(Id axis) {
  if (block_) return constant(block_->at(axis));
  return gpu::BlockDimOp::create(builder_, static_cast<gpu::Dimension>(axis));
}

Place GroupReducer::place() {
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

SmallVector<Value> GroupReducer::overSubgroup(ValueRange values, const Combiner& combine) {
  const Place here = place();
  const Value live = liveLanes(here);
  return shuffle(toLaneZero(values, combine, here, live), constant(0), live);
}

SmallVector<Value> GroupReducer::overClusters(ValueRange values, const Combiner& combine,
                                              int64_t size, int64_t stride) {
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

bool GroupReducer::needsBarrier() const { return mostThreads() > width_; }

SmallVector<Value> GroupReducer::overBlock(ValueRange values, const Combiner& combine) {
  if (!needsBarrier()) return overSubgroup(values, combine);
  const Place here = place();
  const SmallVector<Value> own =
      words_.pack(builder_, toLaneZero(values, combine, here, liveLanes(here)));
  const int64_t slots =
      llvm::divideCeilSigned(mostThreads(), width_ != 0 ? width_ : kNarrowSubgroup);
  const Value buffer = addBuffer(kernel_, gpu::AddressSpace::Workgroup,
                                 {slots, static_cast<int64_t>(own.size())}, builder_.getI32Type());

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

Value GroupReducer::constant(int64_t value) { return indexConstant(builder_, value); }

Value GroupReducer::threadInBlock() {
  Value thread = constant(0);
  for (Id id = kIdCount - 1; id >= kThreadX; --id) {
    if (block_ && block_->at(id - kThreadX) == 1) continue;
    const Value outer = builder_.createOrFold<arith::MulIOp>(thread, blockExtent(id - kThreadX));
    thread = builder_.createOrFold<arith::AddIOp>(readId(builder_, id), outer);
  }
  return thread;
}

int64_t GroupReducer::mostThreads() const {
  return block_ ? (*block_)[0] * (*block_)[1] * (*block_)[2] : kMaxBlockThreads;
}

Value GroupReducer::threads() {
  const Value plane = builder_.createOrFold<arith::MulIOp>(blockExtent(0), blockExtent(1));
  return builder_.createOrFold<arith::MulIOp>(plane, blockExtent(2));
}

Value GroupReducer::liveLanes(const Place& here) {
  if (width_ == 0) {
    const Value one = arith::ConstantIntOp::create(builder_, 1, 32);
    return asIndex(builder_,
                   gpu::SubgroupReduceOp::create(builder_, one, gpu::AllReduceOperation::ADD, true)
                       .getResult());
  }
  const Value all = threads();
  if (getConstantIntValue(all).value_or(1) % width_ == 0) return here.width;
  const Value before = builder_.createOrFold<arith::MulIOp>(here.subgroup, here.width);
  return builder_.createOrFold<arith::MinUIOp>(builder_.createOrFold<arith::SubIOp>(all, before),
                                               here.width);
}

SmallVector<Value> GroupReducer::shuffle(ValueRange values, Value lane, Value live) {
  const Value from = builder_.createOrFold<arith::IndexCastUIOp>(builder_.getI32Type(), lane);
  const Value count = builder_.createOrFold<arith::IndexCastUIOp>(builder_.getI32Type(), live);
  SmallVector<Value> words = words_.pack(builder_, values);
  for (Value& word : words)
    word = gpu::ShuffleOp::create(builder_, word, from, count, gpu::ShuffleMode::IDX)
               .getShuffleResult();
  return words_.unpack(builder_, words, values.getTypes());
}

void GroupReducer::storeWords(ValueRange words, Value buffer, Value slot) {
  for (const auto [index, word] : llvm::enumerate(words)) {
    memref::StoreOp::create(builder_, word, buffer,
                            ValueRange{slot, constant(static_cast<int64_t>(index))});
  }
}

SmallVector<Value> GroupReducer::loadWords(Value buffer, Value slot, TypeRange types) {
  SmallVector<Value> words;
  for (int64_t index = 0; index < cast<MemRefType>(buffer.getType()).getDimSize(1); ++index)
    words.push_back(memref::LoadOp::create(builder_, buffer, ValueRange{slot, constant(index)}));
  return words_.unpack(builder_, words, types);
}

SmallVector<Value> GroupReducer::exchange(ValueRange values, Value thread, Value& buffer) {
  const SmallVector<Value> words = words_.pack(builder_, values);
  if (!buffer) {
    buffer = addBuffer(kernel_, gpu::AddressSpace::Workgroup,
                       {mostThreads(), static_cast<int64_t>(words.size())}, builder_.getI32Type());
  }
  storeWords(words, buffer, threadInBlock());
  gpu::BarrierOp::create(builder_);
  SmallVector<Value> fetched = loadWords(buffer, thread, values.getTypes());
  gpu::BarrierOp::create(builder_);
  return fetched;
}

SmallVector<Value> GroupReducer::acrossCluster(
    SmallVector<Value> values, const Combiner& combine, int64_t size, int64_t stride, Value lane,
    Value live, function_ref<SmallVector<Value>(ValueRange, Value)> fetch) {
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

SmallVector<Value> GroupReducer::toLaneZero(ValueRange values, const Combiner& combine,
                                            const Place& here, Value live) {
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

SmallVector<Value> reduceLoop(scf::ParallelOp parallel, const MappedLoop::Dimension& dimension,
                              GroupReducer& reducer) {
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

}  // namespace passmill::compiler::portable
