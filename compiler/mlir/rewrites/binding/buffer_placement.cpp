#include "compiler/mlir/rewrites/binding/buffer_placement.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/threads/once_only.h"

namespace passmill::compiler::portable {
namespace {

SmallVector<Access> accessesOf(Value buffer, ArrayRef<Access> accesses) {
  return llvm::filter_to_vector(accesses, [&](const Access& access) {
    return overlapOf(access.buffer, buffer) != Overlap::kNever;
  });
}

Operation* mappedLoopAround(Operation* op) {
  op = op->getParentOp();
  while (op != nullptr && !hasMapping(op)) op = op->getParentOp();
  return op;
}

// Whether all iterations of one innermost mapped loop write the same elements, and nothing else
// uses the buffer. They are independent, so each reads only what it wrote, and needs its own copy.
bool isTemporaryOfOneLoop(Value buffer, ArrayRef<Access> accesses) {
  Operation* loop = accesses.empty() ? nullptr : mappedLoopAround(accesses.front().op);
  Operation* scope = buffer.getDefiningOp()->getParentOp();
  if (loop == nullptr || !scope->isProperAncestor(loop) ||
      llvm::any_of(llvm::make_pointer_range(loop->getRegion(0).front()), holdsMappedLoop)) {
    return false;
  }
  // A serial loop could pass values from one run of the mapped one to the next.
  for (Operation* outer = loop; outer != scope; outer = outer->getParentOp()) {
    if (!hasMapping(outer) && !isa<scf::IfOp>(outer)) return false;
  }
  const auto isPlain = [&](const Access& access) {
    const bool may_be_atomic = access.writes && access.op->getNumResults() > 0;
    return access.buffer && !may_be_atomic && mappedLoopAround(access.op) == loop;
  };
  const auto isCommon = [](Value index) {
    const scf::ForOp counted = scf::getForInductionVarOwner(index);
    return getConstantIntValue(index) || (counted && !hasMapping(counted));
  };
  const auto collides = [&](const Access& access) {
    if (!access.writes || access.buffer != buffer) return false;
    return llvm::all_of(access.op->getOperands().drop_front(), [&](Value operand) {
      return !operand.getType().isIndex() || isCommon(operand);
    });
  };
  return llvm::all_of(accesses, isPlain) && !holdsBarrier(loop) && llvm::any_of(accesses, collides);
}

// Whether no thread needs an element of the buffer that another touches, among those that share
// it.
bool isThreadOwned(Value buffer, IdSet bound, ArrayRef<Access> accesses, IndexForms& forms) {
  const SmallVector<Access> own = accessesOf(buffer, accesses);
  if (isTemporaryOfOneLoop(buffer, own)) return true;
  return llvm::all_of(own, [&](const Access& a) {
    return llvm::all_of(own, [&](const Access& b) {
      return (!a.writes && !b.writes) || sameElementMeansSameIds(a, b, ~bound, bound, forms);
    });
  });
}

// Whether threads pass values to each other through the allocation.
bool isShared(Operation* op, const LaunchShape& shape, ArrayRef<Access> accesses,
              IndexForms& forms) {
  const Value buffer = op->getResult(0);
  const IdSet bound = enclosingIds(op);
  return (varyingIds(shape.physicalExtents()) & kThreadIds & ~bound).any() &&
         !op->getParentOp()->hasAttr(kPinnedAttribute) &&
         (localSpaceOf(buffer.getType()) == gpu::AddressSpace::Workgroup ||
          !isThreadOwned(buffer, bound, accesses, forms));
}

// A block has one copy of a shared buffer, so the thread loops around its allocation must run one
// iteration at a time.
void serialize(IdSet ids, gpu::GPUFuncOp kernel, LaunchShape& shape) {
  for (Id id = kThreadX; id < kIdCount; ++id) {
    if (ids[id]) shape.block.at(id - kThreadX) = 1;
  }
  kernel.setKnownBlockSize(SmallVector<int32_t>(shape.block.begin(), shape.block.end()));
}

}  // namespace

LogicalResult placeBuffers(OutlinedKernel& outlined, LaunchShape& shape, PlacedBuffers& buffers) {
  gpu::GPUFuncOp kernel = outlined.kernel();
  SmallVector<std::pair<Operation*, std::optional<gpu::AddressSpace>>> places;
  DenseSet<Value> shared;
  IndexForms forms(shape.extents);
  const SmallVector<Access> accesses = accessesIn(kernel);
  const IdSet varying = varyingIds(shape.physicalExtents());
  const WalkResult walked = kernel.walk([&](Operation* op) -> WalkResult {
    if (!isa<memref::AllocOp, memref::AllocaOp>(op)) return WalkResult::advance();
    const auto type = cast<MemRefType>(op->getResult(0).getType());
    const IdSet bound = enclosingIds(op);
    const std::optional<gpu::AddressSpace> asked = localSpaceOf(type);
    const bool plain = type.hasStaticShape() && type.getLayout().isIdentity();
    if (!asked && isa<memref::AllocOp>(op) && op->getParentOp() == kernel &&
        !(plain &&
          isTemporaryOfOneLoop(op->getResult(0), accessesOf(op->getResult(0), accesses)))) {
      places.emplace_back(op, std::nullopt);
    } else if (!plain) {
      return op->emitOpError("is in a kernel, so its shape must be static and its layout plain");
    } else {
      places.emplace_back(op, gpu::AddressSpace::Private);
      if (isShared(op, shape, accesses, forms) ||
          (asked == gpu::AddressSpace::Workgroup && (bound & kThreadIds).none())) {
        shared.insert(op->getResult(0));
      }
    }
    return WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();

  addChosenAlike(kernel, shared);
  for (auto [op, space] : places) {
    if (shared.contains(op->getResult(0))) {
      serialize(enclosingIds(op), kernel, shape);
      space = gpu::AddressSpace::Workgroup;
    }
    if (space) {
      // If blocks pass values through it, order() must see that.
      const IdSet around = enclosingIds(op);
      const bool spans_blocks =
          (varying & kBlockIds & ~around).any() && !op->getParentOp()->hasAttr(kPinnedAttribute);
      const std::optional<Value> placed = hoistAllocation(kernel, op, *space);
      if (!placed) return failure();
      if (spans_blocks) buffers.spanning.insert(*placed);
      buffers.allocated_in[*placed] = around;
    } else {
      const std::optional<Value> argument = outlined.makeScratch(cast<memref::AllocOp>(op), forms);
      if (!argument) return failure();
      buffers.scratch.insert(*argument);
    }
  }
  return success();
}

}  // namespace passmill::compiler::portable
