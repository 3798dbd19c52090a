#include "compiler/mlir/rewrites/vectors/structured.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Vector/Transforms/LoweringPatterns.h>
#include <mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h>

#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/rewrites/vectors/accesses.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"

namespace passmill::compiler::portable {
namespace {

// A vector of anything else is packed bit by bit, and a buffer's elements are not.
bool isLaidOutAsItsElements(VectorType type) {
  const Type element = type.getElementType();
  return type.getRank() <= 1 &&
         (!element.isIntOrFloat() || (element.getIntOrFloatBitWidth() >= 8 &&
                                      llvm::isPowerOf2_32(element.getIntOrFloatBitWidth())));
}

// Upstream's lowering takes a masked read only without values for the other elements.
void selectAfterMask(vector::MaskOp mask) {
  if (!mask.hasPassthru() || !isa_and_present<vector::TransferReadOp>(mask.getMaskableOp()) ||
      !cast<vector::TransferReadOp>(mask.getMaskableOp()).getPermutationMap().isMinorIdentity()) {
    return;
  }
  Builder builder(mask.getLoc(), mask->getNextNode());
  Value read = mask.getResult(0);
  auto chosen = arith::SelectOp::create(builder, mask.getMask(), read, mask.getPassthru());
  read.replaceAllUsesExcept(chosen, chosen);
  mask.getPassthruMutable().clear();
}

// Upstream's lowerings leave those of mixed types, and most that are not sums.
void contractByElement(vector::ContractionOp op) {
  if (op.getLhsType().isScalable() || op.getRhsType().isScalable()) return;
  auto masked = dyn_cast<vector::MaskOp>(op->getParentOp());
  Operation* whole = masked ? masked.getOperation() : op.getOperation();
  Builder builder(op.getLoc(), whole);
  std::array<SmallVector<Value>, 3> operands;
  for (auto [scalars, operand] : llvm::zip(operands, op->getOperands())) {
    for (const Value scalar : scalarsOf(builder, operand)) {
      scalars.push_back(convertScalarToDtype(builder, op.getLoc(), scalar,
                                             getElementTypeOrSelf(op.getAcc()),
                                             /*isUnsignedCast=*/false));
    }
  }
  SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  const SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  const auto points = positionsIn(VectorType::get(bounds, builder.getI1Type()));
  const SmallVector<Value> mask =
      masked ? scalarsOf(builder, masked.getMask()) : SmallVector<Value>(points.size());
  for (const auto& [point, active] : llvm::zip(points, mask)) {
    const auto element = [&](size_t operand) -> Value& {
      const SmallVector<int64_t> strides = computeStrides(maps[operand].compose(bounds));
      return operands.at(operand)[linearize(maps[operand].compose(point), strides)];
    };
    const Value product = Number(builder, element(0)) * Number(builder, element(1));
    element(2) = vector::makeArithReduction(builder, op.getLoc(), op.getKind(), product, element(2),
                                            {}, active);
  }
  whole->getResult(0).replaceAllUsesWith(join(builder, op.getType(), operands[2]));
  whole->erase();
}

// LLVM's vectors of several dimensions are arrays of rows, and only a constant can choose a row.
template <class Op>
void chooseRowByElement(Op op, VectorType type) {
  if (type.isScalable() || type.getRank() < 2 ||
      llvm::none_of(op.getStaticPosition().take_front(type.getRank() - 1), ShapedType::isDynamic)) {
    return;
  }
  Builder builder(op.getLoc(), op);
  const SmallVector<Value> results = scalarizeResults(builder, op);
  if (results.empty()) return;
  op->replaceAllUsesWith(results);
  op.erase();
}

}  // namespace

void markMaskedOperations(ModuleOp module) {
  module.walk([](vector::MaskOp mask) {
    if (Operation* masked = mask.getMaskableOp())
      masked->setAttr("passmill.masked", UnitAttr::get(mask.getContext()));
  });
}

void lowerMaskedAccesses(gpu::GPUModuleOp kernels) {
  SmallVector<Operation*> masks;
  kernels.walk([&](vector::MaskOp mask) { masks.push_back(mask); });
  if (masks.empty()) return;
  kernels.walk(selectAfterMask);
  RewritePatternSet patterns(kernels.getContext());
  vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  (void)applyOpPatternsGreedily(masks, std::move(patterns));
}

void lowerStructuredVectors(gpu::GPUModuleOp kernels) {
  RewritePatternSet patterns(kernels.getContext());
  vector::populateVectorContractLoweringPatterns(patterns,
                                                 vector::VectorContractLowering::OuterProduct);
  vector::populateVectorMultiReductionLoweringPatterns(
      patterns, vector::VectorMultiReductionLowering::InnerReduction);
  vector::populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  vector::populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/true);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorInterleaveLoweringPatterns(patterns);
  vector::populateVectorInterleaveToShufflePatterns(patterns);
  vector::populateVectorScanLoweringPatterns(patterns);
  (void)applyPatternsGreedily(kernels, std::move(patterns));
  SmallVector<vector::ContractionOp> contractions;
  kernels.walk([&](vector::ContractionOp op) { contractions.push_back(op); });
  llvm::for_each(contractions, contractByElement);
  kernels.walk([](vector::ExtractOp op) { chooseRowByElement(op, op.getSourceVectorType()); });
  kernels.walk([](vector::InsertOp op) { chooseRowByElement(op, op.getDestVectorType()); });
  scalarizeVectorAccesses(kernels, isLaidOutAsItsElements);
  // Upstream's lowerings start a sum from +0, which loses a sum of -0, or change its order.
  scalarizeReductions(kernels, [](vector::ReductionOp reduction) {
    return !reduction.isMasked() &&
           (!isa<FloatType>(reduction.getType()) ||
            arith::bitEnumContainsAll(reduction.getFastmath(), arith::FastMathFlags::reassoc));
  });
}

}  // namespace passmill::compiler::portable
