#include "compiler/mlir/rewrites/binding/outlined_kernel.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/analysis/plan_expressions.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/threads/speculation.h"

namespace passmill::compiler::portable {
namespace {

// For block loops whose length a launch plan cannot state.
constexpr int64_t kUsualGridExtent = 1024;

}  // namespace

OutlinedKernel::OutlinedKernel(func::FuncOp host, LaunchShape& shape, unsigned index_bits)
    : host_(host),
      shape_(shape),
      index_bits_(index_bits),
      kernel_(createKernel(host, host.getName(), host.getArgumentTypes(), shape.block)),
      launcher_(host.getLoc(), host.getContext()) {
  kernel_.front().getOperations().splice(kernel_.front().end(), host_.front().getOperations());
  for (auto [own, moved] : llvm::zip(host_.getArguments(), kernel_.getArguments())) {
    own.replaceAllUsesWith(moved);
    on_host_.map(moved, own);
  }
  Operation* end = kernel_.front().getTerminator();
  OpBuilder builder(end);
  gpu::ReturnOp::create(builder, end->getLoc());
  end->moveBefore(&host_.front(), host_.front().end());
  launcher_.setInsertionPoint(end);
  importSymbols(kernel_, host_->getParentOp());
  operands_.assign(host_.getArguments().begin(), host_.getArguments().end());
}

Value OutlinedKernel::onHost(OpFoldResult value, IndexForms& forms) {
  if (getConstantIntValue(value)) return asIndex(launcher_, value);
  if (forms.idsOf(cast<Value>(value)) != IdSet()) return {};
  return copyComputation(launcher_, cast<Value>(value), on_host_);
}

bool OutlinedKernel::isPlannable(Value value) const {
  return PlanExpressions(index_bits_).canState(value);
}

Value OutlinedKernel::blocksFor(const MappedLoop::Dimension& dimension, IndexForms& forms) {
  const Value lower = onHost(dimension.lower, forms);
  const Value upper = onHost(dimension.upper, forms);
  Value step = onHost(dimension.step, forms);
  if (step && Value(dimension.variable).getParentRegion()->getParentRegion() != &kernel_.getBody())
    step = nonZero(launcher_, step);
  const Value count = lower && upper && step ? tripCountOf(launcher_, lower, upper, step) : Value();
  if (count && isPlannable(count)) {
    shape_.fills_grid.insert(dimension.variable);
    return count;
  }
  if (const std::optional<int64_t> most = shape_.trips[dimension.variable].most)
    return indexConstant(launcher_, *most);
  if (!count) return {};
  shape_.most_blocks.at(dimension.id) = kUsualGridExtent;
  return indexConstant(launcher_, kUsualGridExtent);
}

LogicalResult OutlinedKernel::chooseGrid() {
  IndexForms forms(shape_.extents);
  bool known = true;
  std::array<SmallVector<std::pair<Value, Value>>, kThreadX> counts;
  forEachDimension(
      mappedLoopsIn(kernel_), kBlockIds,
      [&](const MappedLoop& loop, const MappedLoop::Dimension& dimension) {
        if (const Value count = blocksFor(dimension, forms)) {
          counts.at(dimension.id).emplace_back(dimension.variable, count);
        } else if (std::exchange(known, false)) {
          loop.op->emitOpError(
              "cannot be bound: the number of its blocks is not known before the launch");
        }
      });
  if (!known) return failure();
  for (const auto& [original, copy] : on_host_.getOperationMap()) {
    if (original->getParentOp() != kernel_) avoidDivisionByZero(copy);
  }

  for (Id id = 0; id < kThreadX; ++id) {
    // What is outside the loops of this id must run even if they do not.
    const WalkResult outside = kernel_.walk([&](Operation* op) {
      return op->getNumRegions() == 0 && hasSideEffect(op) && !enclosingIds(op)[id]
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    const int64_t least = outside.wasInterrupted() || counts.at(id).empty() ? 1 : 0;
    Value& extent = grid_.at(id) = indexConstant(launcher_, least);
    for (const auto& [variable, count] : counts.at(id)) {
      const bool covers = least == 0 && counts.at(id).size() == 1;
      extent = covers ? count : launcher_.createOrFold<arith::MaxUIOp>(count, extent);
      if (!covers) shape_.fills_grid.erase(variable);
    }
    if (shape_.extents.at(id) == ShapedType::kDynamic ||
        shape_.extents.at(id) > shape_.widthOf(id)) {
      extent = launcher_.createOrFold<arith::MinUIOp>(extent,
                                                      indexConstant(launcher_, shape_.widthOf(id)));
    }
  }
  return success();
}

FailureOr<Value> OutlinedKernel::makeScratch(memref::AllocOp allocation, IndexForms& forms) {
  for (const Value size : allocation.getDynamicSizes()) {
    if (const Value known = onHost(size, forms); !known || !isPlannable(known))
      return allocation.emitOpError("has a size that is not known before the launch");
  }
  IRMapping copies = on_host_;
  operands_.push_back(copyComputation(launcher_, allocation, copies));
  const unsigned position = kernel_.getArgumentTypes().size();
  kernel_.setFunctionType(launcher_.getFunctionType(ValueRange(operands_).getTypes(), {}));
  const Value argument =
      kernel_.front().insertArgument(position, allocation.getType(), allocation.getLoc());
  allocation.replaceAllUsesWith(argument);
  allocation.erase();
  return argument;
}

void OutlinedKernel::launch() {
  inheritArgumentAttributes(kernel_, host_);
  const gpu::KernelDim3 block = {indexConstant(launcher_, shape_.block[0]),
                                 indexConstant(launcher_, shape_.block[1]),
                                 indexConstant(launcher_, shape_.block[2])};
  gpu::LaunchFuncOp::create(launcher_, kernel_, gpu::KernelDim3{grid_[0], grid_[1], grid_[2]},
                            block, Value(), operands_);
}

}  // namespace passmill::compiler::portable
