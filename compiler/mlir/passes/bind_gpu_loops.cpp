// The function's body becomes the kernel, with its loops still in it, and every thread is thought
// of as running all of it, but only its own iteration of each mapped loop. That is right once:
//
//  1. side effects that several threads would repeat are guarded (once_only.h);
//  2. each allocation is in the memory that its users share;
//  3. a barrier stands between any two accesses that different threads of a block may make to one
//     element, unless the mapping says that there are none. The same between blocks is an error.
//
// Then the loops are replaced by ids and guards, and the barriers climb out of those (barriers.h).
//
// A loop that may be longer than the launch can be strides: block or thread i runs iterations i,
// i + width and so on. Until then an id counts iterations. All loops of one id have one width, so
// the same iteration still means the same thread.
#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/analysis/plan_expressions.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/buffers/shrinking.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/plain_affine.h"
#include "compiler/mlir/rewrites/threads/barriers.h"
#include "compiler/mlir/rewrites/threads/once_only.h"
#include "compiler/mlir/rewrites/threads/speculation.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// For thread loops that stride.
constexpr int64_t kUsualBlockThreads = 256;
// For block loops whose length a launch plan cannot state.
constexpr int64_t kUsualGridExtent = 1024;
constexpr int64_t kDynamic = ShapedType::kDynamic;

LogicalResult checkLoop(Operation* op) {
  const std::optional<MappedLoop> loop = MappedLoop::match(op);
  const auto cannot = [&] { return op->emitOpError("cannot be bound: "); };
  if (!loop) {
    return cannot()
           << "it must be an scf loop with a different #gpu.block or #gpu.thread, x, y or z, "
              "for each of its dimensions";
  }
  if (op->getNumResults() > 0) return cannot() << "its iterations pass values to each other";
  if ((enclosingIds(op) & loop->ids).any())
    return cannot() << "a loop around it has the same mapping";
  if (auto counted = dyn_cast<scf::ForOp>(op); counted && counted.getUnsignedCmp()) {
    return cannot() << "its bounds are unsigned";
  }
  for (Operation* inner = op; !isa<ModuleOp>(inner); inner = inner->getParentOp()) {
    if (!inner->getParentRegion()->hasOneBlock())
      return cannot() << "it is in a region of several blocks";
  }
  return success();
}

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

struct LaunchRules {
  LaunchLimits limits;
  unsigned index_bits;
};

std::optional<LaunchRules> rulesOf(StringRef name) {
  if (name == "any") return LaunchRules{.limits = kPortableLaunch, .index_bits = 64};
  for (const MlirVendor* vendor : mlirVendors()) {
    const VendorFacts& facts = vendor->facts;
    if (facts.name == name)
      return LaunchRules{.limits = facts.launch_limits, .index_bits = facts.index_bits};
  }
  return std::nullopt;
}

std::string vendorChoices() {
  std::string choices = "any";
  for (const MlirVendor* vendor : mlirVendors())
    choices += (vendor == mlirVendors().back() ? " or " : ", ") + vendor->facts.name.str();
  return choices;
}

class Binder {
 public:
  Binder(func::FuncOp host, const LaunchRules& rules)
      : host_(host), rules_(rules), launcher_(host.getLoc(), host.getContext()) {}

  LogicalResult run() {
    if (host_.getNumResults() > 0 || !host_.getBody().hasOneBlock()) {
      return host_.emitOpError("has mapped loops, so it must be one block and return nothing");
    }
    bool valid = true;
    host_.walk([&](Operation* op) { valid &= !hasMapping(op) || succeeded(checkLoop(op)); });
    if (!valid || failed(makeAffinePlain(host_))) return failure();
    host_.walk([](memref::DeallocOp op) { op.erase(); });
    if (failed(makeAllocationsReusable(host_))) return failure();
    findLoops(host_);
    countIterations();
    chooseBlock();
    // Once a loop strides, nothing shows which part of a buffer is a block's own.
    if (llvm::any_of(loops_,
                     [&](const MappedLoop& loop) { return (stridingIds(loop) & kBlockIds).any(); }))
      shrinkIntoLoops(host_, kBlockIds);
    outline();
    findLoops(kernel_);
    if (failed(chooseGrid()) || failed(makeEffectsHappenOnce(kernel_, physicalExtents())) ||
        failed(placeBuffers())) {
      return failure();
    }
    IndexForms forms(extents_);
    SmallVector<Access> unordered;
    if (failed(order(kernel_.front(), {}, unordered, forms))) return failure();
    findLoops(kernel_);
    for (const MappedLoop& loop : loops_) {
      Builder builder = Builder::atBlockTerminator(loop.op->getLoc(), loop.body);
      if (reusesWorkgroupMemory(loop)) gpu::BarrierOp::create(builder);
    }
    for (const MappedLoop& loop : loops_) bind(loop);
    kernel_.walk([](scf::IfOp branch) { branch->removeAttr(kPinnedAttribute); });
    launch();
    return hoistBarriers(kernel_);
  }

 private:
  // Again after each step that may replace their bounds.
  void findLoops(Operation* function) {
    loops_.clear();
    function->walk([&](Operation* op) {
      if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) loops_.push_back(*loop);
    });
  }

  template <class Visit>
  void forEachDimension(IdSet ids, Visit visit) {
    for (const MappedLoop& loop : loops_) {
      for (const MappedLoop::Dimension& dimension : loop.dimensions) {
        if (ids[dimension.id]) visit(loop, dimension);
      }
    }
  }

  // Sets the extents that have a constant bound.
  void countIterations() {
    // An inner loop's bound may depend on an outer one's variable, so knowledge spreads inwards.
    extents_.fill(kDynamic);
    for (Extents before{}; before != extents_;) {
      IndexForms forms(before = extents_);
      extents_.fill(1);
      forEachDimension(IdSet().set(),
                       [&](const MappedLoop&, const MappedLoop::Dimension& dimension) {
                         const auto [most, exact] = forms.tripCount(dimension);
                         trips_[dimension.variable] = {most, exact};
                         int64_t& extent = extents_.at(dimension.id);
                         extent = most && extent != kDynamic ? std::max(extent, *most) : kDynamic;
                       });
    }
  }

  void chooseBlock() {
    block_.fill(1);
    forEachDimension(kThreadIds, [&](const MappedLoop&, const MappedLoop::Dimension& dimension) {
      int64_t& width = block_.at(dimension.id - kThreadX);
      width = std::clamp(trips_[dimension.variable].first.value_or(1), width, int64_t{1} << 20);
    });
    block_[2] = std::min(block_[2], kPortableBlock[2]);
    const auto threads = [&] { return block_[0] * block_[1] * block_[2]; };
    const int64_t most = threads() > kMaxBlockThreads ? kUsualBlockThreads : kMaxBlockThreads;
    while (threads() > most) {
      // Neighbours in x usually use neighbouring elements, so that is cut last.
      int64_t& width = block_.at(block_[2] > 1 ? 2 : static_cast<size_t>(block_[1] > 1));
      width = static_cast<int64_t>(llvm::PowerOf2Ceil(width) / 2);
    }
    for (int round = 0; round < 8; ++round) {
      for (Id axis = 0; axis < kThreadX; ++axis) {
        if (extents_.at(kThreadX + axis) == kDynamic && 2 * threads() <= kUsualBlockThreads &&
            2 * block_.at(axis) <= kPortableBlock.at(axis)) {
          block_.at(axis) *= 2;
        }
      }
    }
    for (Id id = 0; id < kThreadX; ++id)
      most_blocks_.at(id) =
          (id == 0 ? rules_.limits : kPortableLaunch).maxGridExtent(id, block_.at(id));
  }

  // The most values that the launch can give an id.
  [[nodiscard]] int64_t widthOf(Id id) const {
    return id < kThreadX ? most_blocks_.at(id) : block_.at(id - kThreadX);
  }

  [[nodiscard]] IdSet stridingIds(const MappedLoop& loop) const {
    IdSet ids;
    for (const MappedLoop::Dimension& dimension : loop.dimensions) {
      ids[dimension.id] =
          trips_.lookup(dimension.variable).first.value_or(INT64_MAX) > widthOf(dimension.id);
    }
    return ids;
  }

  [[nodiscard]] Extents physicalExtents() const {
    Extents physical = extents_;
    llvm::copy(block_, &physical[kThreadX]);
    return physical;
  }

  void outline() {
    kernel_ = createKernel(host_, host_.getName(), host_.getArgumentTypes(), block_);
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

  // Null if the value is not known before the launch.
  Value onHost(OpFoldResult value, IndexForms& forms) {
    if (getConstantIntValue(value)) return asIndex(launcher_, value);
    if (forms.idsOf(cast<Value>(value)) != IdSet()) return {};
    return copyComputation(launcher_, cast<Value>(value), on_host_);
  }

  [[nodiscard]] bool isPlannable(Value value) const {
    return PlanExpressions(rules_.index_bits).canState(value);
  }

  // The blocks that a loop asks for, on the host. Null if that is not known before the launch.
  Value blocksFor(const MappedLoop::Dimension& dimension, IndexForms& forms) {
    const Value lower = onHost(dimension.lower, forms);
    const Value upper = onHost(dimension.upper, forms);
    Value step = onHost(dimension.step, forms);
    if (step &&
        Value(dimension.variable).getParentRegion()->getParentRegion() != &kernel_.getBody())
      step = nonZero(launcher_, step);
    const Value count =
        lower && upper && step ? tripCountOf(launcher_, lower, upper, step) : Value();
    if (count && isPlannable(count)) {
      fills_grid_.insert(dimension.variable);
      return count;
    }
    if (const std::optional<int64_t> most = trips_[dimension.variable].first)
      return indexConstant(launcher_, *most);
    if (!count) return {};
    most_blocks_.at(dimension.id) = kUsualGridExtent;
    return indexConstant(launcher_, kUsualGridExtent);
  }

  LogicalResult chooseGrid() {
    IndexForms forms(extents_);
    bool known = true;
    std::array<SmallVector<std::pair<Value, Value>>, kThreadX> counts;
    forEachDimension(
        kBlockIds, [&](const MappedLoop& loop, const MappedLoop::Dimension& dimension) {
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
        if (!covers) fills_grid_.erase(variable);
      }
      if (extents_.at(id) == kDynamic || extents_.at(id) > widthOf(id)) {
        extent =
            launcher_.createOrFold<arith::MinUIOp>(extent, indexConstant(launcher_, widthOf(id)));
      }
    }
    return success();
  }

  // Whether no thread needs an element of the buffer that another touches, among those that share
  // it.
  static bool isThreadOwned(Value buffer, IdSet bound, ArrayRef<Access> accesses,
                            IndexForms& forms) {
    const SmallVector<Access> own = accessesOf(buffer, accesses);
    if (isTemporaryOfOneLoop(buffer, own)) return true;
    return llvm::all_of(own, [&](const Access& a) {
      return llvm::all_of(own, [&](const Access& b) {
        return (!a.writes && !b.writes) || sameElementMeansSameIds(a, b, ~bound, bound, forms);
      });
    });
  }

  // Whether threads pass values to each other through the allocation.
  bool isShared(Operation* op, ArrayRef<Access> accesses, IndexForms& forms) const {
    const Value buffer = op->getResult(0);
    const IdSet bound = enclosingIds(op);
    return (varyingIds(physicalExtents()) & kThreadIds & ~bound).any() &&
           !op->getParentOp()->hasAttr(kPinnedAttribute) &&
           (localSpaceOf(buffer.getType()) == gpu::AddressSpace::Workgroup ||
            !isThreadOwned(buffer, bound, accesses, forms));
  }

  // A block has one copy of a shared buffer, so the thread loops around its allocation must run one
  // iteration at a time.
  void serialize(IdSet ids) {
    for (Id id = kThreadX; id < kIdCount; ++id) {
      if (ids[id]) block_.at(id - kThreadX) = 1;
    }
    kernel_.setKnownBlockSize(SmallVector<int32_t>(block_.begin(), block_.end()));
  }

  LogicalResult placeBuffers() {
    SmallVector<std::pair<Operation*, std::optional<gpu::AddressSpace>>> places;
    DenseSet<Value> shared;
    IndexForms forms(extents_);
    const SmallVector<Access> accesses = accessesIn(kernel_);
    const IdSet varying = varyingIds(physicalExtents());
    const WalkResult walked = kernel_.walk([&](Operation* op) -> WalkResult {
      if (!isa<memref::AllocOp, memref::AllocaOp>(op)) return WalkResult::advance();
      const auto type = cast<MemRefType>(op->getResult(0).getType());
      const IdSet bound = enclosingIds(op);
      const std::optional<gpu::AddressSpace> asked = localSpaceOf(type);
      const bool plain = type.hasStaticShape() && type.getLayout().isIdentity();
      if (!asked && isa<memref::AllocOp>(op) && op->getParentOp() == kernel_ &&
          !(plain &&
            isTemporaryOfOneLoop(op->getResult(0), accessesOf(op->getResult(0), accesses)))) {
        places.emplace_back(op, std::nullopt);
      } else if (!plain) {
        return op->emitOpError("is in a kernel, so its shape must be static and its layout plain");
      } else {
        places.emplace_back(op, gpu::AddressSpace::Private);
        if (isShared(op, accesses, forms) ||
            (asked == gpu::AddressSpace::Workgroup && (bound & kThreadIds).none())) {
          shared.insert(op->getResult(0));
        }
      }
      return WalkResult::advance();
    });
    if (walked.wasInterrupted()) return failure();

    addChosenAlike(kernel_, shared);
    for (auto [op, space] : places) {
      if (shared.contains(op->getResult(0))) {
        serialize(enclosingIds(op));
        space = gpu::AddressSpace::Workgroup;
      }
      if (space) {
        // If blocks pass values through it, order() must see that.
        const IdSet around = enclosingIds(op);
        const bool spans_blocks =
            (varying & kBlockIds & ~around).any() && !op->getParentOp()->hasAttr(kPinnedAttribute);
        const std::optional<Value> placed = hoistAllocation(kernel_, op, *space);
        if (!placed) return failure();
        if (spans_blocks) spanning_.insert(*placed);
        allocated_in_[*placed] = around;
      } else if (failed(makeScratch(cast<memref::AllocOp>(op), forms))) {
        return failure();
      }
    }
    return success();
  }

  // The host allocates it, and passes it as one more argument.
  LogicalResult makeScratch(memref::AllocOp allocation, IndexForms& forms) {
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
    scratch_.insert(argument);
    return success();
  }

  [[nodiscard]] Overlap overlap(const Access& a, const Access& b) const {
    return a.writes || b.writes ? overlapOf(a.buffer, b.buffer, scratch_) : Overlap::kNever;
  }

  static bool isPrivate(const Access& access) {
    return access.buffer && llvm::all_of(rootsOf(access.buffer), isThreadPrivate);
  }

  // Whether each iteration of the block loops has a buffer of its own.
  [[nodiscard]] bool isBlocksOwn(const Access& access) const {
    return access.buffer && llvm::all_of(rootsOf(access.buffer), [&](Value root) {
             return isa<BlockArgument>(root) && !isArgument(root) && !spanning_.contains(root);
           });
  }

  // Whether a later iteration of the loop may overwrite workgroup memory that a slower thread still
  // uses for an earlier one.
  [[nodiscard]] bool reusesWorkgroupMemory(const MappedLoop& loop) const {
    const IdSet striding = stridingIds(loop);
    const IdSet others =
        varyingIds(physicalExtents()) & kThreadIds & ~(enclosingIds(loop.op) | loop.ids);
    if (striding.none() || others.none()) return false;
    const auto isReused = [&](Value root) {
      if (localSpaceOf(root.getType()) != gpu::AddressSpace::Workgroup) return false;
      const auto known = allocated_in_.find(root);
      return (striding & kBlockIds).any() || known == allocated_in_.end() ||
             (known->second & striding).any();
    };
    return llvm::any_of(accessesIn(loop.op), [&](const Access& access) {
      return access.writes && (!access.buffer || llvm::any_of(rootsOf(access.buffer), isReused));
    });
  }

  // Fails if blocks that `bound` does not tell apart depend on each other.
  LogicalResult checkBlocks(ArrayRef<Access> earlier, ArrayRef<Access> later, IdSet bound,
                            IndexForms& forms) {
    for (const Access& a : earlier) {
      if (isBlocksOwn(a)) continue;
      for (const Access& b : later) {
        const Overlap found = overlap(a, b);
        if (found == Overlap::kNever || sameElementMeansSameIds(a, b, kBlockIds, bound, forms))
          continue;
        if (found == Overlap::kIfArgumentsDo) {
          host_->setAttr(kDisjointAttribute, launcher_.getUnitAttr());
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

  bool needsBarrier(ArrayRef<Access> earlier, ArrayRef<Access> later, IdSet bound,
                    IndexForms& forms) {
    const IdSet wanted = kThreadIds & varyingIds(physicalExtents());
    return llvm::any_of(earlier, [&](const Access& a) {
      return !isPrivate(a) && llvm::any_of(later, [&](const Access& b) {
        return overlap(a, b) != Overlap::kNever &&
               !sameElementMeansSameIds(a, b, wanted, bound | kBlockIds, forms);
      });
    });
  }

  // Inserts the barriers of one block of operations. `unordered` are the accesses of that same
  // iteration of the mapped loops around it that no barrier has followed yet.
  LogicalResult order(Block& block, IdSet bound, SmallVector<Access>& unordered,
                      IndexForms& forms) {
    SmallVector<Access> earlier;
    const auto separate = [&](ArrayRef<Access> later, Operation* before) {
      if (needsBarrier(unordered, later, bound, forms)) {
        OpBuilder builder(before);
        gpu::BarrierOp::create(builder, before->getLoc());
        unordered.clear();
      }
      return checkBlocks(earlier, later, bound, forms);
    };
    for (Operation& op : block.without_terminator()) {
      if (isa<gpu::BarrierOp>(op)) unordered.clear();
      const SmallVector<Access> accesses = accessesIn(&op);
      if (failed(separate(accesses, &op)) || failed(orderInside(op, bound, forms)))
        return failure();
      unordered.append(accesses);
      earlier.append(accesses);
    }
    // The next iteration of a serial loop follows this one.
    Operation* parent = block.getParentOp();
    if (!isa<LoopLikeOpInterface>(parent) || hasMapping(parent)) return success();
    return separate(accessesIn(parent), block.getTerminator());
  }

  LogicalResult orderInside(Operation& op, IdSet bound, IndexForms& forms) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(&op)) bound |= loop->ids;
    if (op.hasAttr(kPinnedAttribute) || (varyingIds(extents_) & ~bound).none()) return success();
    for (Region& region : op.getRegions()) {
      for (Block& block : region) {
        SmallVector<Access> unordered;
        if (failed(order(block, bound, unordered, forms))) return failure();
      }
    }
    return success();
  }

  void bind(const MappedLoop& mapped) {
    // Binding the loops inside it has not changed its bounds.
    Builder builder(mapped.op->getLoc(), mapped.op);
    const IdSet striding = stridingIds(mapped);
    Value inside;
    for (const MappedLoop::Dimension& dimension : mapped.dimensions) {
      const auto [most, exact] = trips_[dimension.variable];
      const int64_t extent = physicalExtents().at(dimension.id);
      const auto count = [&] {
        return tripCountOf(builder, dimension.lower, dimension.upper, dimension.step);
      };
      const auto guard = [&](Value iteration) {
        inside = both(
            builder, inside,
            builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, iteration, count()));
      };
      Value iteration = readId(builder, dimension.id);
      if (striding[dimension.id]) {
        // A barrier can climb out of a guard, but not out of a loop that some threads leave early.
        const bool together = dimension.id >= kThreadX && holdsBarrier(mapped.op);
        const Value first = together ? indexConstant(builder, 0) : iteration;
        const Value end = count();
        auto strides =
            scf::ForOp::create(builder, first, end, indexConstant(builder, widthOf(dimension.id)));
        // With 32 bits, the last step may pass the largest signed index.
        strides.setUnsignedCmp(dimension.id < kThreadX);
        builder.setInsertionPointToStart(strides.getBody());
        iteration = together ? arith::AddIOp::create(builder, strides.getInductionVar(), iteration)
                             : strides.getInductionVar();
        if (together) guard(iteration);
      } else if (!(exact && most == extent) && !fills_grid_.contains(dimension.variable)) {
        guard(iteration);
      }
      Value(dimension.variable).replaceAllUsesWith(variableAt(builder, dimension, iteration));
    }
    if (inside) builder.setInsertionPointToStart(scf::IfOp::create(builder, inside).thenBlock());
    builder.getInsertionBlock()->getOperations().splice(
        builder.getInsertionPoint(), mapped.body->getOperations(), mapped.body->begin(),
        mapped.body->getTerminator()->getIterator());
    mapped.op->erase();
  }

  void launch() {
    inheritArgumentAttributes(kernel_, host_);
    const gpu::KernelDim3 block = {indexConstant(launcher_, block_[0]),
                                   indexConstant(launcher_, block_[1]),
                                   indexConstant(launcher_, block_[2])};
    gpu::LaunchFuncOp::create(launcher_, kernel_, gpu::KernelDim3{grid_[0], grid_[1], grid_[2]},
                              block, Value(), operands_);
  }

  func::FuncOp host_;
  LaunchRules rules_;
  gpu::GPUFuncOp kernel_;
  // Builds the host's side, before its return.
  Builder launcher_;
  IRMapping on_host_;
  SmallVector<Value> operands_;

  // Inner loops first.
  SmallVector<MappedLoop> loops_;
  // By variable; see IndexForms::tripCount.
  DenseMap<Value, std::pair<std::optional<int64_t>, bool>> trips_;
  // Of the loops' iterations, which a strided loop has more of than the launch.
  Extents extents_{};
  BlockSize block_{};
  std::array<int64_t, 3> most_blocks_{};
  std::array<Value, 3> grid_;
  // Variables of loops that have exactly one iteration for each block.
  DenseSet<Value> fills_grid_;
  DenseSet<Value> scratch_;
  // Workgroup and private buffers that were allocated outside a block loop.
  DenseSet<Value> spanning_;
  // The ids of the loops in which each was allocated.
  DenseMap<Value, IdSet> allocated_in_;
};

class BindGpuLoops : public ModulePass<BindGpuLoops, kBindGpuLoops> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BindGpuLoops)

  BindGpuLoops() = default;
  BindGpuLoops(const BindGpuLoops& other) : ModulePass(other) {}

  LogicalResult transform(ModuleOp module) {
    const std::optional<LaunchRules> rules = rulesOf(vendor_);
    if (!rules) return module.emitError("vendor must be ") << vendorChoices();
    inlineCalls(module);
    SmallVector<func::FuncOp> functions;
    module.walk([&](func::FuncOp function) {
      if (function.isPublic() && isa<ModuleOp>(function->getParentOp()) &&
          holdsMappedLoop(function)) {
        functions.push_back(function);
      }
    });
    for (const func::FuncOp function : functions) {
      if (failed(Binder(function, *rules).run())) return failure();
    }
    const WalkResult left = module.walk([](Operation* op) -> WalkResult {
      const bool group_reduction =
          isa<scf::ParallelOp>(op) && op->getParentOfType<gpu::GPUFuncOp>();
      if (!hasMapping(op) || group_reduction) return WalkResult::advance();
      return op->emitOpError("cannot be bound: it is mapped, but not in a public func.func");
    });
    return failure(left.wasInterrupted());
  }

 private:
  Option<std::string> vendor_{*this, "vendor", llvm::cl::init("any")};
};

}  // namespace

const OwnPass kBindGpuLoops = {
    .name = "bind-gpu-loops",
    .summary = "turn a function of loops that are mapped to blocks and threads into a kernel",
    .documentation = R"(
Applies to a public func.func with mapped loops. A loop is mapped by "mapping" on scf.forall, or by
"passmill.mapping" on scf.for or scf.parallel, to #gpu.block or #gpu.thread x, y or z. A mapping says
that the iterations are independent. The kernel then computes what the loops would in order.

The function keeps its arguments, and launches a kernel of its own name. The block size is the most
that a thread loop can run. If that is not a constant, or is over 1,024 in all, the loops stride through
a block of up to 256. The grid may depend on the arguments. A loop is guarded unless it provably has the
launch's extent. A side effect outside the thread loops happens once. Barriers go where threads depend
on each other, and every thread reaches them.

The launch is legal for any arguments: a loop also strides if it may need more than 64 threads in z,
65,535 blocks in y or z, or in x more blocks than the vendor allows. That is amd, nvidia, vulkan, or any
for the least of those. The default pipeline gives the target's.

An allocation is private if one thread uses each element, or if it is a temporary that each iteration of
one innermost loop fills anew. Otherwise it is in workgroup memory, with its alignment. Thread loops
around such a shared one run one iteration at a time. A memref.alloc in global memory at the top of the
function, unless it is such a temporary, becomes a scratch buffer of the launch plan.

It is an error if the grid depends on memory, if a mapped loop carries values, or if blocks may depend
on each other. For that last, different arguments are taken not to overlap, and the launch plan then
says so.

before
  func.func @mirror(%data: memref<64xf32>, %out: memref<40xf32>) {
    scf.forall (%t) in (64) {
      %x = memref.load %data[%t] : memref<64xf32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %data[%t] : memref<64xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%t) in (40) {
      %other = affine.apply affine_map<(t) -> (63 - t)>(%t)
      %y = memref.load %data[%other] : memref<64xf32>
      memref.store %y, %out[%t] : memref<40xf32>
    } {mapping = [#gpu.thread<x>]}
    return
  }
after
  gpu.launch_func ... @mirror_module::@mirror
  gpu.func @mirror(...) kernel attributes {known_block_size = array<i32: 64, 1, 1>}
    gpu.thread_id ... x
    memref.store ... memref<64xf32>
    gpu.barrier
    scf.if
      memref.store ... memref<40xf32>

unchanged: a loop with no mapping.
  func.func @serial(%data: memref<64xf32>, %x: f32) {
    scf.forall (%i) in (64) {
      memref.store %x, %data[%i] : memref<64xf32>
    }
    return
  }
)",
    .create = BindGpuLoops::create,
};

}  // namespace passmill::compiler::portable
