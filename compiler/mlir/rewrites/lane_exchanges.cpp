#include "compiler/mlir/rewrites/lane_exchanges.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/rewrites/number.h"
#include "compiler/mlir/rewrites/words.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {
namespace {

using enum gpu::ShuffleMode;

class Exchange {
 public:
  Exchange(Operation* op, const MlirTarget& target)
      : builder_(op->getLoc(), op),
        op_(op),
        amd_(target.dialect == MlirTarget::Dialect::kRocdl),
        permutes_halves_(target.subgroup_size == 64 &&
                         (target.chip.starts_with("gfx10") || target.chip.starts_with("gfx11"))) {}

  void lower(gpu::ShuffleOp shuffle) {
    const gpu::ShuffleMode mode = shuffle.getMode();
    const Number lane = laneId();
    const Number offset(builder_, shuffle.getOffset());
    const Number width(builder_, shuffle.getWidth());
    Number source = offset;
    if (mode == XOR) source = lane.apply<arith::XOrIOp>(Value(offset));
    if (mode == UP || mode == DOWN) source = mode == UP ? lane - offset : lane + offset;
    const Number takes_part = isBelowUnsigned(lane, width);
    const Number exists = isBelowUnsigned(source, width);
    // On both vendors, a lane without a source keeps its own value.
    const bool near = isAtMost(width, 32) || (mode == XOR && isAtMost(offset, 31));
    const Value moved =
        amd_ ? permute(mode == IDX ? source : select(takes_part & ~exists, lane, source), near)
             : shfl(membersOf(lane, width), mode, offset, mode == UP ? lane.like(0) : width - 1);
    replace({moved, takes_part & exists});
  }

  void lower(gpu::RotateOp rotate) {
    const Number lane = laneId();
    const Number width = lane.like(rotate.getWidth());
    const Number source = ((lane + rotate.getOffset()) & (width - 1)) | (lane & -width);
    replace({amd_ ? permute(source, isAtMost(width, 32))
                  : shfl(membersOf(lane, width), IDX, source, lane.like(31)),
             lane < width});
  }

  void lower(gpu::SubgroupBroadcastOp broadcast) {
    const Type word = builder_.getI32Type();
    const Value lane = broadcast.getLane();
    if (amd_) {
      replace(eachWord([&](Value x) -> Value {
        if (lane) return ROCDL::ReadlaneOp::create(builder_, word, x, lane);
        return ROCDL::ReadfirstlaneOp::create(builder_, word, x);
      }));
      return;
    }
    const Number active(
        builder_, LLVM::CallIntrinsicOp::create(
                      builder_, word, builder_.getStringAttr("llvm.nvvm.activemask"), ValueRange())
                      .getResult(0));
    const Value source = lane ? lane : Value(active.apply<math::CountTrailingZerosOp>());
    replace(shfl(active, IDX, source, active.like(31)));
  }

 private:
  Number laneId() {
    const Value lane = gpu::LaneIdOp::create(builder_, builder_.getIndexAttr(amd_ ? 64 : 32));
    return Number(builder_, lane).to<arith::IndexCastUIOp>(builder_.getI32Type());
  }

  // NVIDIA leaves undefined what a lane does that its own mask does not name.
  static Number membersOf(const Number& lane, const Number& width) {
    return select(isBelowUnsigned(lane, width), lane.like(-1) >> (32 - lesser(width, 32)),
                  1 << lane);
  }

  Value eachWord(function_ref<Value(Value)> move) {
    const Words words(/*index_bits=*/64);
    const Value value = op_->getOperand(0);
    return words
        .unpack(builder_, llvm::map_to_vector(words.pack(builder_, value), move), value.getType())
        .front();
  }

  static bool isAtMost(Value number, uint64_t limit) {
    APInt known;
    return matchPattern(number, m_ConstantInt(&known)) && known.ule(limit);
  }

  // All the lanes read each lane in turn, and keep what they asked for.
  Value readInTurn(const Number& source, Value x) {
    return iterate(
        {source.like(0), {builder_, x}}, [](const Numbers& now) { return now[0] < 64; },
        [&](const Numbers& now) -> Numbers {
          const Number read(builder_, ROCDL::ReadlaneOp::create(builder_, x.getType(), x, now[0]));
          return {now[0] + 1, select(equal(now[0], source), read, now[1])};
        })[1];
  }

  // `near` says that each lane's source is in its own half of the wave.
  Value permute(const Number& source, bool near) {
    if (permutes_halves_ && !near) return eachWord([&](Value x) { return readInTurn(source, x); });
    const Value byte = source * 4;
    return eachWord(
        [&](Value x) { return ROCDL::DsBpermuteOp::create(builder_, x.getType(), byte, x); });
  }

  Value shfl(Value members, gpu::ShuffleMode mode, Value offset, Value limit) {
    NVVM::ShflKind kind = mode == XOR ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx;
    if (mode == UP || mode == DOWN) kind = mode == UP ? NVVM::ShflKind::up : NVVM::ShflKind::down;
    return eachWord([&](Value x) {
      return NVVM::ShflOp::create(builder_, x.getType(), members, x, offset, limit, kind, nullptr);
    });
  }

  void replace(ValueRange results) {
    op_->replaceAllUsesWith(results);
    op_->erase();
  }

  Builder builder_;
  Operation* op_;
  bool amd_;
  // In a wave of 64, these chips' ds_bpermute works on each half by itself.
  bool permutes_halves_;
};

}  // namespace

void lowerLaneExchanges(gpu::GPUModuleOp kernels, const MlirTarget& target) {
  kernels.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp>(
        [&](auto exchange) {
          if (Words::canHold(op->getOperand(0).getType())) Exchange(op, target).lower(exchange);
        });
  });
}

}  // namespace passmill::compiler::portable
