#include "compiler/targets/amd/mlir/lane_instructions.h"

#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>

namespace passmill::compiler::portable {
namespace {

constexpr int64_t kWidestWave = 64;

bool isAtMost(Value number, uint64_t limit) {
  APInt known;
  return matchPattern(number, m_ConstantInt(&known)) && known.ule(limit);
}

// In a wave of 64, these chips' ds_bpermute works on each half by itself.
bool permutesHalves(const MlirTarget& target) {
  return target.subgroup_size == 64 &&
         (target.chip.starts_with("gfx10") || target.chip.starts_with("gfx11"));
}

// All the lanes read each lane in turn, and keep what they asked for.
Value readInTurn(const Number& source, Value x) {
  Builder& builder = source.builder();
  return iterate(
      {source.like(0), {builder, x}}, [](const Numbers& now) { return now[0] < kWidestWave; },
      [&](const Numbers& now) -> Numbers {
        const Number read(builder, ROCDL::ReadlaneOp::create(builder, x.getType(), x, now[0]));
        return {now[0] + 1, select(equal(now[0], source), read, now[1])};
      })[1];
}

// `near` says that each lane's source is in its own half of the wave.
Value permute(Value value, const Number& source, bool near, const MlirTarget& target) {
  Builder& builder = source.builder();
  if (permutesHalves(target) && !near)
    return moveEachWord(builder, value, [&](Value x) { return readInTurn(source, x); });
  const Value byte = source * 4;
  return moveEachWord(builder, value, [&](Value x) {
    return ROCDL::DsBpermuteOp::create(builder, x.getType(), byte, x);
  });
}

Value shuffle(Value value, const LaneShuffle& shuffle, const MlirTarget& target) {
  using enum gpu::ShuffleMode;
  const bool near =
      isAtMost(shuffle.width, 32) || (shuffle.mode == XOR && isAtMost(shuffle.offset, 31));
  const Number source = shuffle.mode == IDX ? shuffle.source
                                            : select(shuffle.takes_part & ~shuffle.source_exists,
                                                     shuffle.lane, shuffle.source);
  return permute(value, source, near, target);
}

Value rotate(Value value, const LaneRotation& rotation, const MlirTarget& target) {
  return permute(value, rotation.source, isAtMost(rotation.width, 32), target);
}

Value broadcast(Builder& builder, Value value, Value lane) {
  return moveEachWord(builder, value, [&](Value x) -> Value {
    if (lane) return ROCDL::ReadlaneOp::create(builder, x.getType(), x, lane);
    return ROCDL::ReadfirstlaneOp::create(builder, x.getType(), x);
  });
}

}  // namespace

const LaneInstructions kAmdLaneInstructions = {
    .most_lanes = kWidestWave, .shuffle = shuffle, .rotate = rotate, .broadcast = broadcast};

}  // namespace passmill::compiler::portable
