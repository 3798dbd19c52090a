#include "compiler/mlir/rewrites/binding/barrier_placement.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

class BarrierPlacer {
 public:
  BarrierPlacer(func::FuncOp host, const LaunchShape& shape, const PlacedBuffers& buffers)
      : host_(host), shape_(shape), buffers_(buffers), forms_(shape.extents) {}

  // Inserts the barriers of one block of operations. `unordered` are the accesses of that same
  // iteration of the mapped loops around it that no barrier has followed yet.
  LogicalResult order(Block& block, IdSet bound, SmallVector<Access>& unordered) {
    SmallVector<Access> earlier;
    const auto separate = [&](ArrayRef<Access> later, Operation* before) {
      if (needsBarrier(unordered, later, bound)) {
        OpBuilder builder(before);
        gpu::BarrierOp::create(builder, before->getLoc());
        unordered.clear();
      }
      return checkBlocks(earlier, later, bound);
    };
    for (Operation& op : block.without_terminator()) {
      if (isa<gpu::BarrierOp>(op)) unordered.clear();
      const SmallVector<Access> accesses = accessesIn(&op);
      if (failed(separate(accesses, &op)) || failed(orderInside(op, bound))) return failure();
      unordered.append(accesses);
      earlier.append(accesses);
    }
    // The next iteration of a serial loop follows this one.
    Operation* parent = block.getParentOp();
    if (!isa<LoopLikeOpInterface>(parent) || hasMapping(parent)) return success();
    return separate(accessesIn(parent), block.getTerminator());
  }

  // Whether a later iteration of the loop may overwrite workgroup memory that a slower thread still
  // uses for an earlier one.
  [[nodiscard]] bool reusesWorkgroupMemory(const MappedLoop& loop) const {
    const IdSet striding = shape_.stridingIds(loop);
    const IdSet others =
        varyingIds(shape_.physicalExtents()) & kThreadIds & ~(enclosingIds(loop.op) | loop.ids);
    if (striding.none() || others.none()) return false;
    const auto isReused = [&](Value root) {
      if (localSpaceOf(root.getType()) != gpu::AddressSpace::Workgroup) return false;
      const auto known = buffers_.allocated_in.find(root);
      return (striding & kBlockIds).any() || known == buffers_.allocated_in.end() ||
             (known->second & striding).any();
    };
    return llvm::any_of(accessesIn(loop.op), [&](const Access& access) {
      return access.writes && (!access.buffer || llvm::any_of(rootsOf(access.buffer), isReused));
    });
  }

 private:
  [[nodiscard]] Overlap overlap(const Access& a, const Access& b) const {
    return a.writes || b.writes ? overlapOf(a.buffer, b.buffer, buffers_.scratch) : Overlap::kNever;
  }

  static bool isPrivate(const Access& access) {
    return access.buffer && llvm::all_of(rootsOf(access.buffer), isThreadPrivate);
  }

  // Whether each iteration of the block loops has a buffer of its own.
  [[nodiscard]] bool isBlocksOwn(const Access& access) const {
    return access.buffer && llvm::all_of(rootsOf(access.buffer), [&](Value root) {
             return isa<BlockArgument>(root) && !isArgument(root) &&
                    !buffers_.spanning.contains(root);
           });
  }

  // Fails if blocks that `bound` does not tell apart depend on each other.
  LogicalResult checkBlocks(ArrayRef<Access> earlier, ArrayRef<Access> later, IdSet bound) {
    for (const Access& a : earlier) {
      if (isBlocksOwn(a)) continue;
      for (const Access& b : later) {
        const Overlap found = overlap(a, b);
        if (found == Overlap::kNever || sameElementMeansSameIds(a, b, kBlockIds, bound, forms_))
          continue;
        if (found == Overlap::kIfArgumentsDo) {
          host_->setAttr(kDisjointAttribute, UnitAttr::get(host_.getContext()));
          continue;
        }
        InFlightDiagnostic error = b.op->emitOpError("cannot be bound: it may use an element of ")
                                   << describeBuffer(b.buffer)
                                   << " that another block uses, and no barrier spans blocks";
        error.attachNote(a.op->getLoc()) << "the other use";
        return error;
      }
    }
    return success();
  }

  bool needsBarrier(ArrayRef<Access> earlier, ArrayRef<Access> later, IdSet bound) {
    const IdSet wanted = kThreadIds & varyingIds(shape_.physicalExtents());
    return llvm::any_of(earlier, [&](const Access& a) {
      return !isPrivate(a) && llvm::any_of(later, [&](const Access& b) {
        return overlap(a, b) != Overlap::kNever &&
               !sameElementMeansSameIds(a, b, wanted, bound | kBlockIds, forms_);
      });
    });
  }

  LogicalResult orderInside(Operation& op, IdSet bound) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(&op)) bound |= loop->ids;
    if (op.hasAttr(kPinnedAttribute) || (varyingIds(shape_.extents) & ~bound).none())
      return success();
    for (Region& region : op.getRegions()) {
      for (Block& block : region) {
        SmallVector<Access> unordered;
        if (failed(order(block, bound, unordered))) return failure();
      }
    }
    return success();
  }

  func::FuncOp host_;
  const LaunchShape& shape_;
  const PlacedBuffers& buffers_;
  IndexForms forms_;
};

}  // namespace

LogicalResult placeBarriers(func::FuncOp host, gpu::GPUFuncOp kernel, const LaunchShape& shape,
                            const PlacedBuffers& buffers) {
  BarrierPlacer placer(host, shape, buffers);
  SmallVector<Access> unordered;
  if (failed(placer.order(kernel.front(), {}, unordered))) return failure();
  for (const MappedLoop& loop : mappedLoopsIn(kernel)) {
    Builder builder = Builder::atBlockTerminator(loop.op->getLoc(), loop.body);
    if (placer.reusesWorkgroupMemory(loop)) gpu::BarrierOp::create(builder);
  }
  return success();
}

}  // namespace passmill::compiler::portable
