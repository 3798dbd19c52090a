#include "compiler/targets/spirv/mlir/subgroups.h"

#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/rewrites/numbers/words.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"

namespace passmill::compiler::portable {
namespace {

void shuffleWords(gpu::ShuffleOp shuffle) {
  const Type type = shuffle.getValue().getType();
  if (type.isInteger(32) || type.isF32() || !Words::canHold(type)) return;
  Builder builder(shuffle.getLoc(), shuffle);
  const Words words(/*index_bits=*/32);
  SmallVector<Value> moved = words.pack(builder, shuffle.getValue());
  Value valid;
  for (Value& word : moved) {
    auto one = gpu::ShuffleOp::create(builder, word, shuffle.getOffset(), shuffle.getWidth(),
                                      shuffle.getMode());
    word = one.getShuffleResult();
    valid = one.getValid();
  }
  shuffle.replaceAllUsesWith(ValueRange{words.unpack(builder, moved, type).front(), valid});
  shuffle.erase();
}

Number laneOf(Builder& builder) {
  const Number lane(builder, gpu::LaneIdOp::create(builder, builder.getIndexType(), nullptr));
  return lane.to<arith::IndexCastUIOp>(builder.getI32Type());
}

// Replaces the first result by the first operand as `source` has it.
void readFrom(Operation* op, const Number& source) {
  auto shuffle = gpu::ShuffleOp::create(source.builder(), op->getOperand(0), source,
                                        source.like(-1), gpu::ShuffleMode::IDX);
  op->getResult(0).replaceAllUsesWith(shuffle.getShuffleResult());
  op->erase();
  shuffleWords(shuffle);
}

void rotateByShuffle(gpu::RotateOp rotate) {
  Builder builder(rotate.getLoc(), rotate);
  const Number lane = laneOf(builder);
  const uint32_t within = rotate.getWidth() - 1;
  rotate.getValid().replaceAllUsesWith(lane < rotate.getWidth());
  readFrom(rotate, (lane & ~within) | ((lane + rotate.getOffset()) & within));
}

void broadcastByShuffle(gpu::SubgroupBroadcastOp broadcast) {
  Builder builder(broadcast.getLoc(), broadcast);
  Value source = broadcast.getLane();
  if (!source)
    source = gpu::SubgroupReduceOp::create(builder, laneOf(builder), gpu::AllReduceOperation::MINUI,
                                           false);
  readFrom(broadcast, {builder, source});
}

Number reduceScalar(gpu::SubgroupReduceOp like, const Number& x) {
  using enum gpu::AllReduceOperation;
  Builder& builder = x.builder();
  const gpu::AllReduceOperation kind = like.getOp();
  const auto reduce = [&](const Number& value, gpu::AllReduceOperation how) -> Number {
    return {builder, gpu::SubgroupReduceOp::create(builder, value, how, like.getUniform(),
                                                   like.getClusterSize(), like.getClusterStride())};
  };
  if (!isa<FloatType>(x.type())) {
    const unsigned width = workingType(x.type()).getIntOrFloatBitWidth();
    return reduce(x.resized(width, kind == MINSI || kind == MAXSI), kind).resized(x.width());
  }
  if (x.width() < 32)
    return reduceScalar(like, x.to<arith::ExtFOp>(builder.getF32Type()))
        .to<arith::TruncFOp>(x.type());
  const Number result = reduce(x, kind);
  if (kind == ADD || kind == MUL) return result;

  // The instructions skip NaN, are undefined if all are NaN, and return either zero.
  if (kind == MINNUMF || kind == MAXNUMF)
    return select(equal(reduce(isNan(x).resized(32), MINUI), 0), result, kNan);
  const Number sign = hasSignBit(x);
  const Number wanted_sign = kind == MAXIMUMF ? ~sign : sign;
  const Number found = reduce(select(isNan(x), 2, wanted_sign.resized(32)), MAXUI);
  const double wanted_zero = kind == MAXIMUMF ? 0.0 : -0.0;
  const Number zero = select(equal(found, 1), wanted_zero, x.like(-wanted_zero));
  return select(equal(found, 2), kNan, select(equal(result, 0), zero, result));
}

void reduceScalars(gpu::SubgroupReduceOp reduce) {
  const Type scalar = getElementTypeOrSelf(reduce.getType());
  if (!Words::canHold(reduce.getType()) || (!isSpirvScalar(scalar) && !isEmulated(scalar))) return;
  Builder builder(reduce.getLoc(), reduce);
  SmallVector<Value> scalars = scalarsOf(builder, reduce.getValue());
  for (Value& value : scalars) value = reduceScalar(reduce, {builder, value});
  reduce.replaceAllUsesWith(join(builder, reduce.getType(), scalars));
  reduce.erase();
}

}  // namespace

void conformSubgroupOperations(Operation* root) {
  root->walk([](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case(shuffleWords)
        .Case(rotateByShuffle)
        .Case(broadcastByShuffle)
        .Case(reduceScalars);
  });
}

}  // namespace passmill::compiler::portable
