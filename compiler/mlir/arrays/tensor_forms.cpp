#include "compiler/mlir/arrays/tensor_forms.h"

#include <mlir/Dialect/Bufferization/IR/Bufferization.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/Dialect/SCF/Utils/Utils.h>
#include <mlir/Dialect/Tensor/Utils/Utils.h>

#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

LogicalResult decomposeSoftmax(linalg::SoftmaxOp op, PatternRewriter& rewriter) {
  Builder builder(op.getLoc(), rewriter);
  if (op.hasPureBufferSemantics()) {
    const Value input = bufferization::ToTensorOp::create(
        builder, memref::getTensorTypeFromMemRefType(op.getInput().getType()), op.getInput(),
        /*restrict=*/true);
    const Value empty = tensor::EmptyOp::create(
        builder, tensor::getMixedSizes(builder, op.getLoc(), input), getElementTypeOrSelf(input));
    const Value result =
        linalg::SoftmaxOp::create(builder, empty.getType(), input, empty, op.getDimension())
            ->getResult(0);
    bufferization::MaterializeInDestinationOp::create(builder, result, op.getOutput())
        .setWritable(true);
    rewriter.eraseOp(op);
    return success();
  }
  const std::optional<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (results) rewriter.replaceOp(op, *results);
  return success(results.has_value());
}

// Its buffer form would keep the new shape in memory, where no launch plan can read it.
LogicalResult decomposeReshape(tensor::ReshapeOp op, PatternRewriter& rewriter) {
  const auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  const auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to) return failure();
  Builder builder(op.getLoc(), rewriter);
  if (from.getRank() == 0 || to.getRank() == 0) {
    const SmallVector<Value> first(from.getRank(), indexConstant(builder, 0));
    const SmallVector<Value> ones(to.getNumDynamicDims(), indexConstant(builder, 1));
    const Value only = tensor::ExtractOp::create(builder, op.getSource(), first);
    rewriter.replaceOpWithNewOp<tensor::SplatOp>(op, only, to, ones);
    return success();
  }
  SmallVector<OpFoldResult> sizes = getAsIndexOpFoldResult(op.getContext(), to.getShape());
  for (const int64_t dimension : llvm::seq(to.getRank())) {
    if (!to.isDynamicDim(dimension)) continue;
    const Value place = arith::ConstantIndexOp::create(builder, dimension);
    sizes[dimension] =
        getValueOrCreateCastToIndexLike(builder, op.getLoc(), builder.getIndexType(),
                                        tensor::ExtractOp::create(builder, op.getShape(), place));
  }
  const auto all = [](RankedTensorType type) {
    return ReassociationIndices(llvm::seq(type.getRank()).begin(), llvm::seq(type.getRank()).end());
  };
  Value flat = op.getSource();
  if (from.getRank() > 1) flat = tensor::CollapseShapeOp::create(builder, flat, all(from));
  flat = tensor::CastOp::create(
      builder, to.clone(to.hasStaticShape() ? to.getNumElements() : ShapedType::kDynamic), flat);
  if (to.getRank() > 1) flat = tensor::ExpandShapeOp::create(builder, to, flat, all(to), sizes);
  rewriter.replaceOp(op, flat);
  return success();
}

LogicalResult decomposePack(linalg::PackOp op, PatternRewriter& rewriter) {
  return linalg::lowerPack(rewriter, op);
}

LogicalResult decomposeUnpack(linalg::UnPackOp op, PatternRewriter& rewriter) {
  return linalg::lowerUnPack(rewriter, op);
}

LogicalResult decomposeBitcast(tensor::BitcastOp op, PatternRewriter& rewriter) {
  const auto hasSign = [](Value tensor) {
    return !getElementTypeOrSelf(tensor).isSignlessIntOrFloat();
  };
  if (!hasSign(op.getSource()) && !hasSign(op)) {
    rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(), op.getSource());
    return success();
  }
  if (!getElementTypeOrSelf(op.getSource()).isInteger() ||
      !op.getType().getElementType().isInteger())
    return failure();
  rewriter.replaceOpWithNewOp<UnrealizedConversionCastOp>(op, op.getType(), op.getSource());
  return success();
}

// Stores through a slice, or through a reshape with dynamic sizes, are not known to set all of a
// buffer, and so would not be fused. A slice that is put back is better off in place.
LogicalResult avoidViewsAsOutputs(linalg::GenericOp op, PatternRewriter& rewriter) {
  if (!isa<func::FuncOp>(op->getParentOp()) ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<tensor::InsertSliceOp>)) {
    return failure();
  }
  for (OpOperand& output : op.getDpsInitsMutable()) {
    const Value view = output.get();
    if (!isa_and_present<tensor::ExpandShapeOp, tensor::ExtractSliceOp>(view.getDefiningOp()) ||
        op.payloadUsesValueFromOperand(&output) ||
        !op.getMatchingIndexingMap(&output).isPermutation()) {
      continue;
    }
    const Value empty =
        tensor::EmptyOp::create(rewriter, op.getLoc(), view.getType(),
                                tensor::createDynamicDimValues(rewriter, op.getLoc(), view));
    rewriter.modifyOpInPlace(op, [&] { output.set(empty); });
    return success();
  }
  return failure();
}

// Copies into slices of a buffer cannot be fused into what reads the whole. A choice between the
// parts, made for each element, can. A result needs its buffer anyway, and copies use vectors.
bool isBetterAsChoice(Operation* op) {
  return isa<func::FuncOp>(op->getParentOp()) &&
         llvm::none_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
}

LogicalResult generateInstead(Operation* op, PatternRewriter& rewriter,
                              function_ref<Value(Builder&, ValueRange)> element) {
  ReifiedRankedShapedTypeDims shapes;
  if (failed(reifyResultShapes(rewriter, op, shapes))) return failure();
  const auto type = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Value> sizes;
  for (const auto [dimension, size] : llvm::enumerate(shapes.front())) {
    if (type.isDynamicDim(dimension))
      sizes.push_back(getValueOrCreateConstantIndexOp(rewriter, op->getLoc(), size));
  }
  rewriter.replaceOpWithNewOp<tensor::GenerateOp>(
      op, type, sizes, [&](OpBuilder& inside, Location location, ValueRange indices) {
        Builder builder(location, inside);
        tensor::YieldOp::create(builder, element(builder, indices));
      });
  return success();
}

Value elementOr(Builder& builder, Value condition, Value source, ValueRange indices,
                function_ref<Value()> otherwise) {
  auto choice =
      scf::IfOp::create(builder, getElementTypeOrSelf(source), condition, /*withElseRegion=*/true);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(choice.thenBlock());
  scf::YieldOp::create(builder, tensor::ExtractOp::create(builder, source, indices).getResult());
  builder.setInsertionPointToEnd(choice.elseBlock());
  scf::YieldOp::create(builder, otherwise());
  return choice.getResult(0);
}

// A negative index is not.
Value isWithin(Builder& builder, Value index, Value size) {
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, index, size);
}

SmallVector<Value> sizeValuesOf(Builder& builder, Value source) {
  return getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                         tensor::getMixedSizes(builder, builder.getLoc(), source));
}

LogicalResult decomposePad(tensor::PadOp op, PatternRewriter& rewriter) {
  Value padding = op.getConstantPaddingValue();
  if (!padding || op.getRegion().isAncestor(padding.getParentRegion()) || !isBetterAsChoice(op))
    return failure();
  Builder outside(op.getLoc(), rewriter);
  const SmallVector<Value> sizes = sizeValuesOf(outside, op.getSource());
  const SmallVector<Value> low =
      getValueOrCreateConstantIndexOp(outside, op.getLoc(), op.getMixedLowPad());
  const llvm::SmallBitVector padded = op.getPaddedDims();
  return generateInstead(op, rewriter, [&](Builder& builder, SmallVector<Value> indices) {
    Value inside = arith::ConstantIntOp::create(builder, 1, 1);
    for (const unsigned dimension : padded.set_bits()) {
      indices[dimension] = arith::SubIOp::create(builder, indices[dimension], low[dimension]);
      inside = both(builder, inside, isWithin(builder, indices[dimension], sizes[dimension]));
    }
    return elementOr(builder, inside, op.getSource(), indices, [&] { return padding; });
  });
}

Value elementOfParts(Builder& builder, ValueRange parts, ValueRange lengths, uint64_t along,
                     SmallVector<Value> indices) {
  if (parts.size() == 1) return tensor::ExtractOp::create(builder, parts.front(), indices);
  const Value in_first = isWithin(builder, indices[along], lengths.front());
  return elementOr(builder, in_first, parts.front(), indices, [&] {
    indices[along] = arith::SubIOp::create(builder, indices[along], lengths.front());
    return elementOfParts(builder, parts.drop_front(), lengths.drop_front(), along, indices);
  });
}

LogicalResult decomposeConcat(tensor::ConcatOp op, PatternRewriter& rewriter) {
  constexpr size_t kMaxParts = 4;
  if (op.getInputs().size() > kMaxParts || !isBetterAsChoice(op)) return failure();
  Builder outside(op.getLoc(), rewriter);
  SmallVector<Value> whole = sizeValuesOf(outside, op.getInputs().front());
  SmallVector<Value> lengths;
  for (const Value part : op.getInputs()) {
    const SmallVector<Value> sizes = sizeValuesOf(outside, part);
    lengths.push_back(whole[op.getDim()] = sizes[op.getDim()]);
    for (const auto [size, wanted] : llvm::zip(sizes, whole)) {
      if (isEqualConstantIntOrValue(size, wanted)) continue;
      cf::AssertOp::create(outside,
                           arith::CmpIOp::create(outside, arith::CmpIPredicate::eq, size, wanted),
                           "the operands of tensor.concat have different sizes");
    }
  }
  return generateInstead(op, rewriter, [&](Builder& builder, ValueRange indices) {
    return elementOfParts(builder, op.getInputs(), lengths, op.getDim(), indices);
  });
}

// Its buffer form is a store for each element, and each of those would be a launch.
void chooseAmongElements(tensor::FromElementsOp op) {
  constexpr size_t kMaxElements = 128;
  const ValueRange elements = op.getElements();
  if (elements.size() < 2 || elements.size() > kMaxElements ||
      !isa<func::FuncOp>(op->getParentOp()))
    return;
  IRRewriter rewriter(op);
  const auto element = [&](OpBuilder& inside, Location location, ValueRange indices) {
    Builder builder(location, inside);
    Value place = indexConstant(builder, 0);
    for (const auto [index, size] : llvm::zip(indices, op.getType().getShape())) {
      place = builder.createOrFold<arith::MulIOp>(place, indexConstant(builder, size));
      place = builder.createOrFold<arith::AddIOp>(place, index);
    }
    Value chosen = elements.front();
    for (const int64_t number : llvm::seq<int64_t>(1, std::ssize(elements))) {
      const Value earlier = isWithin(builder, place, indexConstant(builder, number));
      chosen = arith::SelectOp::create(builder, earlier, chosen, elements[number]);
    }
    tensor::YieldOp::create(builder, chosen);
  };
  rewriter.replaceOpWithNewOp<tensor::GenerateOp>(op, op.getType(), ValueRange(), element);
}

// Such as a shape. StableHLO's lowerings compute with sizes in these.
bool isShortListOfIntegers(Type type) {
  constexpr int64_t kMaxLength = 8;
  const auto list = dyn_cast<RankedTensorType>(type);
  return list && list.hasStaticShape() && list.getRank() <= 1 && list.getNumElements() > 0 &&
         list.getNumElements() <= kMaxLength && list.getElementType().isSignlessIntOrIndex();
}

// Empty unless the function has them as numbers.
SmallVector<OpFoldResult> entriesOf(Value list) {
  if (!isShortListOfIntegers(list.getType())) return {};
  if (auto made = list.getDefiningOp<tensor::FromElementsOp>())
    return SmallVector<OpFoldResult>(made.getElements().begin(), made.getElements().end());
  DenseElementsAttr constant;
  if (!matchPattern(list, m_Constant(&constant))) return {};
  return llvm::to_vector_of<OpFoldResult>(constant.getValues<Attribute>());
}

// One entry of the result, from the operands' entries at that place.
Value computeEntry(Builder& builder, Operation* op, ValueRange operands) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured) {
    Operation* copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
    return copy->getResult(0);
  }
  IRMapping mapping;
  mapping.map(structured.getBlock()->getArguments().take_front(operands.size()), operands);
  for (Operation& inner : structured.getBlock()->without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookupOrDefault(structured.getBlock()->getTerminator()->getOperand(0));
}

bool worksEntryByEntry(Operation* op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured) return OpTrait::hasElementwiseMappableTraits(op) && op->getNumRegions() == 0;
  return !structured.hasIndexSemantics() && isMemoryEffectFree(op) &&
         !structured.payloadUsesValueFromOperand(structured.getDpsInitOperand(0)) &&
         llvm::all_of(structured.getIndexingMapsArray(),
                      [](AffineMap map) { return map.isIdentity(); });
}

// A size that went through a buffer would be unknown to the host.
void computeWithNumbers(Operation* op) {
  if (op->getNumResults() != 1 || !isShortListOfIntegers(op->getResult(0).getType())) return;
  const bool joins = isa<tensor::ConcatOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op);
  if (!joins && !worksEntryByEntry(op)) return;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  const auto lists = llvm::map_to_vector<2>(
      structured ? structured.getDpsInputs() : SmallVector<Value>(op->getOperands()), entriesOf);
  if (llvm::any_of(lists, [](const auto& list) { return list.empty(); })) return;

  Builder builder(op->getLoc(), op);
  const auto number = [&](OpFoldResult entry) -> Value {
    if (const auto value = dyn_cast<Value>(entry)) return value;
    return arith::ConstantOp::create(builder, cast<TypedAttr>(cast<Attribute>(entry)));
  };
  const auto type = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Value> entries;
  if (joins) {
    for (const auto& list : lists) llvm::append_range(entries, llvm::map_range(list, number));
  }
  while (std::ssize(entries) < type.getNumElements()) {
    const auto operand = [&](const auto& list) { return number(list[entries.size()]); };
    entries.push_back(computeEntry(builder, op, llvm::map_to_vector(lists, operand)));
  }
  op->replaceAllUsesWith(tensor::FromElementsOp::create(builder, type, entries));
  op->erase();
}

// Whether it is harmless, and of a known cost, to run the operation where the function would not.
bool canRunAnyway(Operation* op) {
  const auto isDynamic = [](Type type) {
    return isa<ShapedType>(type) && !cast<ShapedType>(type).hasStaticShape();
  };
  auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
  return isPure(op) && llvm::none_of(op->getOperandTypes(), isDynamic) &&
         llvm::none_of(op->getResultTypes(), isDynamic) &&
         (!slice || (slice.getOffsets().empty() && slice.getStrides().empty())) &&
         !isa<tensor::ExtractOp, tensor::InsertOp, tensor::GatherOp, tensor::ScatterOp,
              LoopLikeOpInterface>(op);
}

// A launch plan has no branches.
void runBothBranches(scf::IfOp op) {
  const WalkResult walked = op->walk([&](Operation* inner) {
    return WalkResult(success(inner->hasTrait<OpTrait::IsTerminator>() || canRunAnyway(inner)));
  });
  if (op.getNumResults() == 0 || walked.wasInterrupted()) return;
  for (Block* branch : {op.thenBlock(), op.elseBlock()}) {
    for (Operation& inner : llvm::make_early_inc_range(branch->without_terminator()))
      inner.moveBefore(op);
  }
  Builder builder(op.getLoc(), op);
  for (auto [result, a, b] :
       llvm::zip(op.getResults(), op.thenYield().getOperands(), op.elseYield().getOperands())) {
    result.replaceAllUsesWith(arith::SelectOp::create(builder, op.getCondition(), a, b));
  }
  op.erase();
}

// The tensor that this one is made by updating, through any number of steps.
Value firstVersionOf(Value tensor) {
  while (const auto result = dyn_cast<OpResult>(tensor)) {
    OpOperand* before = nullptr;
    if (auto update = dyn_cast<DestinationStyleOpInterface>(result.getOwner()))
      before = update.getTiedOpOperand(result);
    if (auto inner = dyn_cast<scf::ForOp>(result.getOwner()))
      before = inner.getTiedLoopInit(result);
    if (before == nullptr) break;
    tensor = before->get();
  }
  return tensor;
}

// A launch plan has no loops either. One that updates its tensors in place can become a kernel.
void unrollIfItMakesTensors(scf::ForOp op) {
  constexpr uint64_t kMaxOperations = 8192;
  const auto isNew = [&](BlockArgument carried) {
    const Value first = firstVersionOf(op.getTiedLoopYieldedValue(carried)->get());
    return isa<TensorType>(carried.getType()) && first != carried &&
           !first.getDefiningOp<scf::IfOp>();
  };
  uint64_t operations = 0;
  op->walk([&](Operation*) { ++operations; });
  const std::optional<APInt> trips = op.getStaticTripCount();
  if (trips && trips->ule(kMaxOperations / operations) &&
      llvm::any_of(op.getRegionIterArgs(), isNew)) {
    (void)loopUnrollFull(op);
  }
}

void straighten(func::FuncOp function) {
  for (const scf::ForOp op : llvm::to_vector(function.getOps<scf::ForOp>()))
    unrollIfItMakesTensors(op);
  for (const scf::IfOp op : llvm::to_vector(function.getOps<scf::IfOp>())) runBothBranches(op);
  for (Operation& op : llvm::make_early_inc_range(function.getOps())) computeWithNumbers(&op);
}

}  // namespace

LogicalResult simplifyTensors(ModuleOp module, ArrayRef<func::FuncOp> hosts) {
  llvm::for_each(hosts, straighten);
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  patterns.add(decomposeSoftmax).add(decomposeReshape).add(decomposePack).add(decomposeUnpack);
  patterns.add(decomposeBitcast).add(decomposePad).add(decomposeConcat).add(avoidViewsAsOutputs);
  (void)applyPatternsGreedily(module, std::move(patterns));
  for (func::FuncOp host : hosts) host.walk(chooseAmongElements);

  const WalkResult walked = module.walk([](UnrealizedConversionCastOp op) -> WalkResult {
    if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>)) return WalkResult::advance();
    return op.emitError(
        "only a function's arguments and results can be tensors of integers with "
        "a sign, and its body must cast them to and from signless ones");
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
