#include "compiler/mlir/rewrites/reductions/grid_reduction.h"

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/reductions/array_updates.h"

namespace passmill::compiler::portable {
namespace {

constexpr StringLiteral kReduceAttribute = "passmill.reduce";
constexpr int64_t kThreads = 256;
constexpr int64_t kLeastChunk = kIterationsOfOneBlock;
constexpr int64_t kMaxBlocks = 1024;
// These bound the scratch memory of a reduction into an array.
constexpr int64_t kMaxBins = 16384;
constexpr int64_t kMaxCopies = 64 * kThreads;
constexpr int64_t kMaxCopiedBins = kMaxBins * kThreads;

struct CopiedUpdate : ArrayUpdate {
  // For each thread and bin, a value and whether it has one.
  KernelSequence::Records copies = {};
};

// For these the hardware's atomics give one result in any order.
bool isExactAtomic(Operation* op) {
  using enum arith::AtomicRMWKind;
  auto atomic = dyn_cast<memref::AtomicRMWOp>(op);
  return atomic && atomic.getType().isInteger(32) &&
         llvm::is_contained({addi, andi, ori, maxs, maxu, mins, minu}, atomic.getKind());
}

// Whether the loop's iterations might be too many to number with 32 bits.
bool mayHaveManyIterations(scf::ParallelOp loop) {
  Extents extents;
  extents.fill(ShapedType::kDynamic);
  IndexForms forms(extents);
  int64_t most = 1;
  for (const auto [lower, upper, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    const std::optional<int64_t> trips = forms.tripCount({0, {}, lower, upper, step}).first;
    if (!trips || llvm::MulOverflow(most, *trips, most) != 0) return loop.getNumLoops() > 1;
  }
  return loop.getNumLoops() > 1 && most > INT32_MAX;
}

class LoopLowering {
 public:
  LoopLowering(scf::ParallelOp loop, KernelSequence& stages, std::string suffix,
               unsigned index_bits)
      : loop_(loop),
        stages_(stages),
        suffix_(std::move(suffix)),
        tiled_(index_bits == 32 && mayHaveManyIterations(loop)) {}

  LogicalResult run(ArrayRef<Operation*> after) {
    if (!llvm::all_of(loop_.getResultTypes(), Words::canHold))
      return loop_.emitOpError("must reduce numbers or vectors of them");
    if (failed(isolateCombiners()) || failed(findUpdates())) return failure();
    const auto bounds = loop_->getOperands().drop_back(loop_.getNumReductions());
    planned_ = llvm::all_of(bounds, [&](Value bound) { return stages_.isPlannable(bound); });
    const Value grid = planned_
                           ? divide(stages_.launcher(), [](Value value) { return value; }).blocks
                           : indexConstant(stages_.launcher(), most_blocks_);
    const int64_t blocks = getConstantIntValue(grid).value_or(most_blocks_);
    partials_ = stages_.reserve(loop_.getResultTypes(), std::max<int64_t>(blocks, 1));
    for (CopiedUpdate& update : updates_) {
      update.copies =
          stages_.reserve({update.operand.getType(), IntegerType::get(loop_.getContext(), 1)},
                          std::max<int64_t>(blocks, 1) * kThreads * update.type().getNumElements());
    }
    reduceChunks(grid);
    for (const auto& [index, update] : llvm::enumerate(updates_)) merge(update, index);
    return finish(after);
  }

 private:
  struct Division {
    SmallVector<Value> trips;
    // The same, unless the loop is tiled.
    SmallVector<Value> tile;
    Value count;
    Value chunk;
    Value blocks;
  };

  LogicalResult findUpdates() {
    SmallVector<Operation*> marked;
    loop_.walk([&](Operation* op) {
      if (op->hasAttr(kReduceAttribute) && !isExactAtomic(op)) marked.push_back(op);
    });
    for (Operation* op : marked) {
      if (!isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op))
        return op->emitOpError("cannot be a reduction");
      if (std::optional<ArrayUpdate> update = matchArrayUpdate(op)) {
        if (failed(add(*std::move(update)))) return failure();
      } else {
        op->emitRemark("this stays an atomic operation: the order of combining may matter");
      }
    }
    return success();
  }

  LogicalResult add(ArrayUpdate update) {
    Operation* op = update.op;
    const MemRefType type = update.type();
    if (!type.hasStaticShape() || type.getNumElements() < 1 || type.getNumElements() > kMaxBins ||
        loop_->isAncestor(update.array.getParentBlock()->getParentOp())) {
      return op->emitOpError(
                 "is a reduction, so its array must come from outside the loop, with a static "
                 "shape of 1 to ")
             << kMaxBins << " elements";
    }
    const auto interferes = [&](const Access& access) {
      return access.op != op && overlapOf(access.buffer, update.array) == Overlap::kPossible;
    };
    if (!op->use_empty() || llvm::any_of(accessesIn(loop_), interferes)) {
      return op->emitOpError(
          "is a reduction, so nothing else in the loop may use its result or its array");
    }
    most_blocks_ = std::min(
        most_blocks_, std::min(kMaxCopies, kMaxCopiedBins / type.getNumElements()) / kThreads);
    op->getParentOfType<func::FuncOp>()->setAttr(kDisjointAttribute,
                                                 UnitAttr::get(op->getContext()));
    updates_.push_back({std::move(update)});
    return success();
  }

  // It depends on the number of iterations alone, and so does the order of combining.
  Division divide(Builder& builder, function_ref<Value(Value)> value) const {
    const auto constant = [&](int64_t number) { return indexConstant(builder, number); };
    Division division = {.trips = {}, .tile = {}, .count = constant(1), .chunk = {}, .blocks = {}};
    scf::ParallelOp loop = loop_;
    for (const auto [lower, upper, step] :
         llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
      division.trips.push_back(tripCountOf(builder, value(lower), value(upper), value(step)));
    }
    division.tile = division.trips;
    Value room = constant(most_blocks_ * kLeastChunk);
    for (Value& width : llvm::reverse(division.tile)) {
      if (tiled_) {
        width = builder.createOrFold<arith::MinUIOp>(width, room);
        room = builder.createOrFold<arith::DivUIOp>(
            room, builder.createOrFold<arith::MaxUIOp>(width, constant(1)));
      }
      division.count = builder.createOrFold<arith::MulIOp>(width, division.count,
                                                           arith::IntegerOverflowFlags::nsw);
    }
    const Value rounds =
        builder.createOrFold<arith::CeilDivUIOp>(division.count, constant(most_blocks_ * kThreads));
    const Value chunk = builder.createOrFold<arith::MulIOp>(rounds, constant(kThreads));
    division.chunk = tiled_ ? constant(kLeastChunk)
                            : builder.createOrFold<arith::MaxUIOp>(chunk, constant(kLeastChunk));
    division.blocks = builder.createOrFold<arith::CeilDivUIOp>(division.count, division.chunk);
    return division;
  }

  Division divideInKernel(Builder& builder) {
    return divide(builder, [&](Value value) { return stages_.bring(value); });
  }

  // The loop's reductions, by the threads of a block, of what `body` gives for each of `count`
  // numbers.
  scf::ParallelOp reduceInBlock(Builder& builder, Value count, ValueRange initial,
                                function_ref<SmallVector<Value>(Value)> body) {
    auto group = scf::ParallelOp::create(builder, indexConstant(builder, 0), count,
                                         indexConstant(builder, 1), initial);
    group->setAttr(kMappingAttribute,
                   gpu::GPUThreadMappingAttr::get(builder.getContext(), gpu::MappingId::DimX));
    if (const Attribute identity = loop_->getAttr(kIdentityAttribute))
      group->setAttr(kIdentityAttribute, identity);
    group.getBody()->clear();
    const OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToEnd(group.getBody());
    const SmallVector<Value> values = body(group.getInductionVars().front());
    IRMapping copies = stages_.values();
    builder.clone(*loop_.getBody()->getTerminator(), copies)->setOperands(values);
    return group;
  }

  // The combiners run apart from the loop's body, so they get their own copies of its constants.
  LogicalResult isolateCombiners() {
    bool isolated = true;
    visitUsedValuesDefinedAbove(
        loop_.getBody()->getTerminator()->getRegions(), [&](OpOperand* use) {
          if (matchPattern(use->get(), m_Constant())) {
            use->set(OpBuilder(use->getOwner()).clone(*use->get().getDefiningOp())->getResult(0));
          }
          isolated &= use->get().getParentBlock() != loop_.getBody();
        });
    return isolated ? success() : loop_.emitOpError("has a combiner that depends on the iteration");
  }

  static Value copyIndex(Builder& builder, const CopiedUpdate& update, Value thread, Value bin) {
    const Value bins = indexConstant(builder, update.type().getNumElements());
    return arith::AddIOp::create(builder, arith::MulIOp::create(builder, thread, bins), bin);
  }

  static SmallVector<Value> zeros(Builder& builder, TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) -> Value {
      return arith::ConstantOp::create(builder, builder.getZeroAttr(type));
    });
  }

  void reduceChunks(Value grid) {
    Builder& builder = stages_.begin(suffix_, grid, kThreads);
    stages_.bringInputs({loop_});
    const Division division = divideInKernel(builder);
    const Value block = readId(builder, 0);
    const Value thread = gpu::GlobalIdOp::create(builder, gpu::Dimension::x);
    branch(builder, planned_ ? Value() : isLess(builder, block, division.blocks), {}, [&] {
      for (const CopiedUpdate& update : updates_) {
        loop(builder, indexConstant(builder, 0),
             indexConstant(builder, update.type().getNumElements()), indexConstant(builder, 1), {},
             [&](Value bin, ValueRange) {
               stages_.store(update.copies, copyIndex(builder, update, thread, bin),
                             zeros(builder, update.copies.types));
               return SmallVector<Value>();
             });
      }
      const Value first = arith::MulIOp::create(builder, block, division.chunk);
      const Value own = arith::MinUIOp::create(
          builder, division.chunk, arith::SubIOp::create(builder, division.count, first));
      scf::ParallelOp group =
          reduceInBlock(builder, own, zeros(builder, loop_.getResultTypes()), [&](Value number) {
            return iterateAt(builder, division, arith::AddIOp::create(builder, first, number),
                             thread);
          });
      group->setAttr(kNoInitialAttribute, builder.getUnitAttr());
      return branch(builder, isZero(builder, readId(builder, kThreadX)), {}, [&] {
        stages_.store(partials_, block, group.getResults());
        return SmallVector<Value>();
      });
    });
  }

  // Builds the iterations that a number stands for, and returns what they give to the reductions.
  SmallVector<Value> iterateAt(Builder& builder, const Division& division, Value number,
                               Value thread) {
    SmallVector<Value> place(division.tile.size());
    for (size_t dimension = place.size(); dimension-- > 0;) {
      const Value width = division.tile[dimension];
      place[dimension] = dimension == 0 ? number : arith::RemUIOp::create(builder, number, width);
      number = arith::DivUIOp::create(builder, number, width);
    }
    if (!tiled_) return iterate(builder, place, thread);
    SmallVector<Value> nothing = zeros(builder, loop_.getResultTypes());
    nothing.push_back(arith::ConstantIntOp::create(builder, 0, 1));
    SmallVector<Value> total =
        iterateTiles(builder, division, place, place.size(), nothing, thread);
    total.pop_back();
    return total;
  }

  // Loops over the tiles in the first `dimensions`. The last of those, which is the least likely to
  // have several, is outermost. `sum` ends in a flag, as for ifPresent.
  SmallVector<Value> iterateTiles(Builder& builder, const Division& division,
                                  SmallVector<Value> place, size_t dimensions, ValueRange sum,
                                  Value thread) {
    if (dimensions == 0) {
      SmallVector<Value> given = iterate(builder, place, thread);
      given.push_back(arith::ConstantIntOp::create(builder, 1, 1));
      if (given.size() == 1) return given;
      // The combiners may use the function's values.
      IRMapping values = stages_.values();
      const OwningOpRef<scf::ReduceOp> reduce =
          cast<scf::ReduceOp>(loop_.getBody()->getTerminator()->clone(values));
      return ifPresent(combinerOf(*reduce))(builder, sum, given);
    }
    const size_t last = dimensions - 1;
    return loop(builder, place[last], division.trips[last], division.tile[last], sum,
                [&](Value iteration, ValueRange so_far) {
                  place[last] = iteration;
                  return iterateTiles(builder, division, place, last, so_far, thread);
                });
  }

  // Builds one iteration, and returns what it gives to the reductions.
  SmallVector<Value> iterate(Builder& builder, ArrayRef<Value> iterations, Value thread) {
    IRMapping values = stages_.values();
    for (const auto [dimension, variable] : llvm::enumerate(loop_.getInductionVars())) {
      const MappedLoop::Dimension bounds = {
          .id = 0,
          .variable = variable,
          .lower = values.lookup(loop_.getLowerBound()[dimension]),
          .upper = {},
          .step = values.lookup(loop_.getStep()[dimension])};
      values.map(variable, variableAt(builder, bounds, iterations[dimension]));
    }
    for (Operation& op : loop_.getBody()->without_terminator()) builder.clone(op, values);
    for (const CopiedUpdate& update : updates_) {
      Operation* copy = values.lookup(update.op);
      const OpBuilder::InsertionGuard restore(builder);
      builder.setInsertionPoint(copy);
      Value bin = indexConstant(builder, 0);
      for (const auto [index, size] : llvm::zip(
               copy->getOperands().take_back(update.type().getRank()), update.type().getShape())) {
        bin = arith::AddIOp::create(
            builder, arith::MulIOp::create(builder, bin, indexConstant(builder, size)), index);
      }
      const Value place = copyIndex(builder, update, thread, bin);
      const SmallVector<Value> given = {values.lookup(update.operand),
                                        arith::ConstantIntOp::create(builder, 1, 1)};
      stages_.store(update.copies, place,
                    ifPresent(update.combine)(builder, stages_.load(update.copies, place), given));
      copy->erase();
    }
    return llvm::map_to_vector(loop_.getBody()->getTerminator()->getOperands(),
                               [&](Value given) { return values.lookup(given); });
  }

  // One thread for each bin folds the copies into the array, in order.
  void merge(const CopiedUpdate& update, size_t number) {
    const int64_t bins = update.type().getNumElements();
    Builder& builder = stages_.begin(
        suffix_ + "_merge" + (number == 0 ? "" : std::to_string(number + 1)),
        indexConstant(stages_.launcher(), llvm::divideCeilSigned(bins, kThreads)), kThreads);
    const Value array = stages_.bring(update.array);
    const Value threads = arith::MulIOp::create(builder, divideInKernel(builder).blocks,
                                                indexConstant(builder, kThreads));
    const Value bin = gpu::GlobalIdOp::create(builder, gpu::Dimension::x);
    branch(builder, isLess(builder, bin, indexConstant(builder, bins)), {}, [&] {
      SmallVector<Value> indices;
      int64_t stride = bins;
      for (const int64_t size : update.type().getShape()) {
        const Value outer =
            arith::DivUIOp::create(builder, bin, indexConstant(builder, stride /= size));
        indices.push_back(arith::RemUIOp::create(builder, outer, indexConstant(builder, size)));
      }
      const Value initial = memref::LoadOp::create(builder, array, indices);
      const SmallVector<Value> total =
          loop(builder, indexConstant(builder, 0), threads, indexConstant(builder, 1), initial,
               [&](Value thread, ValueRange sum) {
                 const SmallVector<Value> copy =
                     stages_.load(update.copies, copyIndex(builder, update, thread, bin));
                 return branch(builder, copy.back(), sum,
                               [&] { return update.combine(builder, sum, copy.front()); });
               });
      memref::StoreOp::create(builder, total.front(), array, indices);
      return SmallVector<Value>();
    });
  }

  LogicalResult finish(ArrayRef<Operation*> after) {
    if (loop_.getNumResults() == 0 && after.empty()) return success();
    Builder& builder = stages_.begin(suffix_ + "_finish", indexConstant(stages_.launcher(), 1),
                                     loop_.getNumResults() > 0 ? kThreads : 1);
    SmallVector<Operation*> all = {loop_};
    all.append(after.begin(), after.end());
    stages_.bringInputs(all);
    if (loop_.getNumResults() > 0) {
      const SmallVector<Value> initial = llvm::map_to_vector(
          loop_.getInitVals(), [&](Value value) { return stages_.bring(value); });
      scf::ParallelOp group =
          reduceInBlock(builder, divideInKernel(builder).blocks, initial,
                        [&](Value block) { return stages_.load(partials_, block); });
      stages_.values().map(loop_.getResults(), group.getResults());
    }
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, isZero(builder, readId(builder, kThreadX))).thenBlock());
    for (Operation* op : after) builder.clone(*op, stages_.values());
    return stages_.saveOutputs(all);
  }

  scf::ParallelOp loop_;
  KernelSequence& stages_;
  std::string suffix_;
  bool tiled_;
  SmallVector<CopiedUpdate, 1> updates_;
  int64_t most_blocks_ = kMaxBlocks;
  // Whether the grid is as large as the loop needs. If not, it is as large as any loop needs.
  bool planned_ = false;
  KernelSequence::Records partials_ = {};
};

}  // namespace

LogicalResult lowerToGrid(scf::ParallelOp loop, ArrayRef<Operation*> after, KernelSequence& stages,
                          std::string suffix, unsigned index_bits) {
  return LoopLowering(loop, stages, std::move(suffix), index_bits).run(after);
}

}  // namespace passmill::compiler::portable
