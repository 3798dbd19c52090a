#include "compiler/rewrites/structured_vectors.h"

#include <mlir/Dialect/Vector/Transforms/LoweringPatterns.h>
#include <mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h>

#include "compiler/rewrites/vector_accesses.h"
#include "compiler/rewrites/wide_vectors.h"

namespace passmill::compiler::portable {
namespace {

// A vector of anything else is packed bit by bit, and a buffer's elements are not.
bool isLaidOutAsItsElements(VectorType type) {
  const Type element = type.getElementType();
  return type.getRank() <= 1 &&
         (!element.isIntOrFloat() || (element.getIntOrFloatBitWidth() >= 8 &&
                                      llvm::isPowerOf2_32(element.getIntOrFloatBitWidth())));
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
  scalarizeVectorAccesses(kernels, isLaidOutAsItsElements);
  // Upstream's lowerings start a sum from +0, which loses a sum of -0, or change its order.
  scalarizeReductions(kernels, [](vector::ReductionOp reduction) {
    return !reduction.isMasked() &&
           (!isa<FloatType>(reduction.getType()) ||
            arith::bitEnumContainsAll(reduction.getFastmath(), arith::FastMathFlags::reassoc));
  });
}

}  // namespace passmill::compiler::portable
