#include "compiler/mlir/rewrites/threads/lane_exchanges.h"

#include "compiler/mlir/rewrites/numbers/words.h"

namespace passmill::compiler::portable {
namespace {

class Exchange {
 public:
  Exchange(Operation* op, const LaneInstructions& instructions, const MlirTarget& target)
      : builder_(op->getLoc(), op), instructions_(instructions), target_(target) {}

  SmallVector<Value> lower(gpu::ShuffleOp shuffle) {
    using enum gpu::ShuffleMode;
    const gpu::ShuffleMode mode = shuffle.getMode();
    const Number lane = laneId();
    const Number offset(builder_, shuffle.getOffset());
    const Number width(builder_, shuffle.getWidth());
    Number source = offset;
    if (mode == XOR) source = lane.apply<arith::XOrIOp>(Value(offset));
    if (mode == UP || mode == DOWN) source = mode == UP ? lane - offset : lane + offset;
    const LaneShuffle seen = {.mode = mode,
                              .lane = lane,
                              .offset = offset,
                              .width = width,
                              .source = source,
                              .takes_part = isBelowUnsigned(lane, width),
                              .source_exists = isBelowUnsigned(source, width)};
    return {instructions_.shuffle(shuffle.getValue(), seen, target_),
            seen.takes_part & seen.source_exists};
  }

  SmallVector<Value> lower(gpu::RotateOp rotate) {
    const Number lane = laneId();
    const Number width = lane.like(rotate.getWidth());
    const Number source = ((lane + rotate.getOffset()) & (width - 1)) | (lane & -width);
    return {instructions_.rotate(rotate.getValue(),
                                 {.lane = lane, .width = width, .source = source}, target_),
            lane < width};
  }

  SmallVector<Value> lower(gpu::SubgroupBroadcastOp broadcast) {
    return {instructions_.broadcast(builder_, broadcast.getSrc(), broadcast.getLane())};
  }

 private:
  Number laneId() {
    const Value lane =
        gpu::LaneIdOp::create(builder_, builder_.getIndexAttr(instructions_.most_lanes));
    return Number(builder_, lane).to<arith::IndexCastUIOp>(builder_.getI32Type());
  }

  Builder builder_;
  const LaneInstructions& instructions_;
  const MlirTarget& target_;
};

}  // namespace

Value moveEachWord(Builder& builder, Value value, function_ref<Value(Value)> move) {
  const Words words(/*index_bits=*/64);
  return words
      .unpack(builder, llvm::map_to_vector(words.pack(builder, value), move), value.getType())
      .front();
}

void lowerLaneExchanges(gpu::GPUModuleOp kernels, const LaneInstructions& instructions,
                        const MlirTarget& target) {
  kernels.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp>(
        [&](auto exchange) {
          if (!Words::canHold(op->getOperand(0).getType())) return;
          op->replaceAllUsesWith(Exchange(op, instructions, target).lower(exchange));
          op->erase();
        });
  });
}

}  // namespace passmill::compiler::portable
