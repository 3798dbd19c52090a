#include "compiler/mlir/rewrites/buffers/local_buffers.h"

#include <mlir/IR/Dominance.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

bool isAllocation(Operation* op) { return isa_and_present<memref::AllocOp, memref::AllocaOp>(op); }

// The block arguments that may still hold the buffer of an earlier run when the allocation runs.
SmallVector<BlockArgument> holdersOf(Operation* allocation, Operation* function) {
  SmallVector<BlockArgument> holders;
  const DominanceInfo dominance(function);
  function->walk([&](Block* block) {
    for (const BlockArgument argument : block->getArguments()) {
      if (isa<BaseMemRefType>(argument.getType()) &&
          llvm::is_contained(rootsOf(argument), allocation->getResult(0)) &&
          dominance.properlyDominates(argument, allocation)) {
        holders.push_back(argument);
      }
    }
  });
  return holders;
}

// Only an iteration's own buffer reaches the next, so the one before that is free again.
bool takeTurns(Operation* allocation, BlockArgument holder) {
  auto loop = dyn_cast<scf::ForOp>(allocation->getParentOp());
  if (!loop || holder.getOwner() != loop.getBody() || allocation->getNumOperands() > 0 ||
      rootOf(loop.getTiedLoopYieldedValue(holder)->get()) != allocation->getResult(0)) {
    return false;
  }
  IRRewriter rewriter(loop);
  const SmallVector<Value> pair = {rewriter.clone(*allocation)->getResult(0),
                                   rewriter.clone(*allocation)->getResult(0)};
  return succeeded(loop.replaceWithAdditionalYields(
      rewriter, pair, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder&, Location, ArrayRef<BlockArgument> turn) -> SmallVector<Value> {
        rewriter.replaceOp(allocation, turn[0]);
        return {turn[1], turn[0]};
      }));
}

Type inSpace(Type buffer, Attribute space) {
  if (const auto ranked = dyn_cast<MemRefType>(buffer))
    return MemRefType::Builder(ranked).setMemorySpace(space);
  return UnrankedMemRefType::get(getElementTypeOrSelf(buffer), space);
}

// No cast leads from one local space to the other, so the views and choices of `buffer` move too.
LogicalResult changeSpace(gpu::GPUFuncOp kernel, Value buffer, Attribute space) {
  const Attribute old = cast<MemRefType>(buffer.getType()).getMemorySpace();
  const SmallVector<Value> aliases = llvm::filter_to_vector(buffersIn(kernel), [&](Value value) {
    return cast<BaseMemRefType>(value.getType()).getMemorySpace() == old &&
           llvm::is_contained(rootsOf(value), buffer);
  });
  for (Value alias : aliases) {
    for (Operation* user : alias.getUsers()) {
      if (isa<CallOpInterface>(user))
        return user->emitOpError("takes a buffer in one address space that must be in another");
    }
    alias.setType(inSpace(alias.getType(), space));
  }
  return success();
}

void setAttributes(gpu::GPUFuncOp kernel, Value buffer, DictionaryAttr attributes) {
  if (!attributes || attributes.empty()) return;
  const unsigned position = cast<BlockArgument>(buffer).getArgNumber();
  if (position < kernel.getFirstPrivateAttributionIndex()) {
    kernel.setworkgroupAttributionAttrs(position - kernel.getFirstWorkgroupAttributionIndex(),
                                        attributes);
  } else {
    kernel.setPrivateAttributionAttrs(position - kernel.getFirstPrivateAttributionIndex(),
                                      attributes);
  }
}

}  // namespace

LogicalResult makeAllocationsReusable(Operation* function) {
  function->walk([](memref::DeallocOp op) {
    if (!llvm::all_of(rootsOf(op.getMemref()), isArgument)) op.erase();
  });
  // Taking turns moves allocations out of their loop, and perhaps into another that carries them.
  while (true) {
    Operation* carried = nullptr;
    SmallVector<BlockArgument> holders;
    function->walk([&](Operation* op) {
      if (carried != nullptr || !isAllocation(op) ||
          op->getBlock() == &function->getRegion(0).front())
        return;
      holders = holdersOf(op, function);
      if (!holders.empty()) carried = op;
    });
    if (carried == nullptr) return success();
    if (holders.size() > 1 || !takeTurns(carried, holders.front())) {
      return carried->emitOpError(
          "is in a loop, and later iterations may still use its buffer; allocate it before the "
          "loop");
    }
  }
}

FailureOr<Value> hoistAllocation(gpu::GPUFuncOp kernel, Operation* allocation,
                                 gpu::AddressSpace space) {
  Value old = allocation->getResult(0);
  const auto type = cast<MemRefType>(old.getType());
  Value buffer = addBuffer(kernel, space, type.getShape(), type.getElementType());
  buffer.setLoc(allocation->getLoc());
  if (const Attribute alignment = allocation->getAttr("alignment")) {
    setAttributes(
        kernel, buffer,
        DictionaryAttr::get(kernel.getContext(), NamedAttribute("llvm.align", alignment)));
  }
  if (type.getMemorySpace() && localSpaceOf(type) != space &&
      failed(changeSpace(kernel, old, cast<MemRefType>(buffer.getType()).getMemorySpace()))) {
    return failure();
  }
  for (OpOperand& use : llvm::make_early_inc_range(old.getUses())) {
    Operation* user = use.getOwner();
    if (buffer.getType() == old.getType() ||
        isa<memref::LoadOp, memref::AtomicRMWOp, vector::LoadOp, vector::StoreOp,
            vector::TransferReadOp, vector::TransferWriteOp>(user) ||
        (isa<memref::StoreOp>(user) && use.getOperandNumber() == 1)) {
      use.set(buffer);
    } else {
      OpBuilder builder(user);
      use.set(memref::MemorySpaceCastOp::create(builder, user->getLoc(), old.getType(), buffer));
    }
  }
  allocation->erase();
  return buffer;
}

Value copyBuffer(gpu::GPUFuncOp kernel, BlockArgument buffer) {
  auto source = cast<gpu::GPUFuncOp>(buffer.getOwner()->getParentOp());
  const unsigned position = buffer.getArgNumber();
  const bool shared = position < source.getFirstPrivateAttributionIndex();
  const Value copy = shared ? kernel.addWorkgroupAttribution(buffer.getType(), buffer.getLoc())
                            : kernel.addPrivateAttribution(buffer.getType(), buffer.getLoc());
  setAttributes(
      kernel, copy,
      shared
          ? source.getworkgroupAttributionAttrs(position -
                                                source.getFirstWorkgroupAttributionIndex())
          : source.getPrivateAttributionAttrs(position - source.getFirstPrivateAttributionIndex()));
  return copy;
}

}  // namespace passmill::compiler::portable
