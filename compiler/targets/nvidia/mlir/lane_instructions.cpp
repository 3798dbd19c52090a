#include "compiler/targets/nvidia/mlir/lane_instructions.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace passmill::compiler::portable {
namespace {

using enum gpu::ShuffleMode;

// NVIDIA leaves undefined what a lane does that its own mask does not name.
Number membersOf(const Number& lane, const Number& width) {
  return select(isBelowUnsigned(lane, width), lane.like(-1) >> (32 - lesser(width, 32)), 1 << lane);
}

Value shfl(Value value, const Number& members, gpu::ShuffleMode mode, Value offset, Value limit) {
  NVVM::ShflKind kind = mode == XOR ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx;
  if (mode == UP || mode == DOWN) kind = mode == UP ? NVVM::ShflKind::up : NVVM::ShflKind::down;
  Builder& builder = members.builder();
  return moveEachWord(builder, value, [&](Value x) {
    return NVVM::ShflOp::create(builder, x.getType(), members, x, offset, limit, kind, nullptr);
  });
}

Value shuffle(Value value, const LaneShuffle& shuffle, const MlirTarget& /*target*/) {
  const Number members = membersOf(shuffle.lane, shuffle.width);
  return shfl(value, members, shuffle.mode, shuffle.offset,
              shuffle.mode == UP ? shuffle.lane.like(0) : shuffle.width - 1);
}

Value rotate(Value value, const LaneRotation& rotation, const MlirTarget& /*target*/) {
  const Number members = membersOf(rotation.lane, rotation.width);
  return shfl(value, members, IDX, rotation.source, rotation.lane.like(31));
}

Value broadcast(Builder& builder, Value value, Value lane) {
  const Number active(builder, LLVM::CallIntrinsicOp::create(
                                   builder, builder.getI32Type(),
                                   builder.getStringAttr("llvm.nvvm.activemask"), ValueRange())
                                   .getResult(0));
  const Value source = lane ? lane : Value(active.apply<math::CountTrailingZerosOp>());
  return shfl(value, active, IDX, source, active.like(31));
}

}  // namespace

const LaneInstructions kNvidiaLaneInstructions = {
    .most_lanes = 32, .shuffle = shuffle, .rotate = rotate, .broadcast = broadcast};

}  // namespace passmill::compiler::portable
