#include "compiler/targets/spirv/mlir/linear_block.h"

#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

bool usesSubgroups(Operation* op) {
  return isa<gpu::SubgroupIdOp, gpu::NumSubgroupsOp, gpu::LaneIdOp, gpu::SubgroupReduceOp,
             gpu::SubgroupBroadcastOp, gpu::ShuffleOp, gpu::RotateOp>(op);
}

// A device may have more than it needs, and lavapipe does not count a partial one.
void countPartialSubgroup(gpu::NumSubgroupsOp reported, int64_t threads) {
  Builder builder(reported.getLoc(), reported->getNextNode());
  const Value width = gpu::SubgroupSizeOp::create(builder, builder.getIndexType(), nullptr);
  const Value needed = arith::CeilDivUIOp::create(builder, indexConstant(builder, threads), width);
  auto count = arith::MaxUIOp::create(builder, reported, needed);
  reported.getResult().replaceAllUsesExcept(count, count);
}

}  // namespace

LogicalResult makeBlockLinear(gpu::GPUFuncOp kernel) {
  const std::optional<BlockSize> known = blockSizeOf(kernel);
  SmallVector<Operation*> reached;
  SetVector<Operation*> functions;
  functions.insert(kernel);
  for (size_t next = 0; next < functions.size(); ++next) {
    functions[next]->walk([&](Operation* op) {
      reached.push_back(op);
      auto call = dyn_cast<CallOpInterface>(op);
      if (Operation* callee = call ? call.resolveCallable() : nullptr) functions.insert(callee);
    });
  }
  if (!known || llvm::none_of(reached, usesSubgroups)) return success();
  const BlockSize block = *known;
  const int64_t threads = block[0] * block[1] * block[2];
  const bool linear = threads == block[0] || threads > INT32_MAX;

  for (Operation* op : reached) {
    if (auto count = dyn_cast<gpu::NumSubgroupsOp>(op); count && kernel->isAncestor(op))
      countPartialSubgroup(count, threads);
    if (linear || !isa<gpu::ThreadIdOp, gpu::BlockDimOp, gpu::GlobalIdOp>(op)) continue;
    if (!kernel->isAncestor(op)) {
      return op->emitOpError(
          "must be in the kernel itself, whose block has several dimensions and uses subgroups");
    }
    const auto axis = static_cast<size_t>(cast<gpu::ThreadIdOp>(op).getDimension());
    const int64_t stride = (axis > 0 ? block[0] : 1) * (axis > 1 ? block[1] : 1);
    Builder builder(op->getLoc(), op);
    const Value outer = builder.createOrFold<arith::DivUIOp>(readId(builder, kThreadX),
                                                             indexConstant(builder, stride));
    IRRewriter(op).replaceOp(
        op, builder.createOrFold<arith::RemUIOp>(outer, indexConstant(builder, block.at(axis))));
  }
  if (linear) return success();
  kernel.setKnownBlockSize(ArrayRef<int32_t>{static_cast<int32_t>(threads), 1, 1});
  if (const spirv::EntryPointABIAttr abi = spirv::lookupEntryPointABI(kernel)) {
    kernel->setAttr(
        spirv::getEntryPointABIAttrName(),
        spirv::EntryPointABIAttr::get(kernel.getContext(), kernel.getKnownBlockSizeAttr(),
                                      abi.getSubgroupSize(), abi.getTargetWidth()));
  }
  return success();
}

}  // namespace passmill::compiler::portable
