#include "compiler/targets/spirv/mlir/flatten_views.h"

#include <mlir/Dialect/MemRef/Transforms/Transforms.h>

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {
namespace {

template <class Access>
void flatten(Access access) {
  const Value view = access.getMemref();
  const Value root = rootOf(view);
  if (root == view || !liesInRoot(view)) return;
  Builder builder(access.getLoc(), access);
  const Value linear = distanceInRoot(builder, view, access.getIndices());
  // The conversion to SPIR-V adds the indices up by their strides, so the last may exceed its size.
  SmallVector<Value> indices(cast<MemRefType>(root.getType()).getRank(), indexConstant(builder, 0));
  if (!indices.empty()) indices.back() = linear;
  access.getMemrefMutable().assign(root);
  access.getIndicesMutable().assign(indices);
}

// Upstream resolves the layouts of the other views.
LogicalResult resolveTransposed(memref::ExtractStridedMetadataOp layout,
                                PatternRewriter& rewriter) {
  auto transpose = layout.getSource().getDefiningOp<memref::TransposeOp>();
  if (!transpose) return failure();
  auto plain =
      memref::ExtractStridedMetadataOp::create(rewriter, layout.getLoc(), transpose.getIn());
  SmallVector<Value> results = {plain.getBaseBuffer(), plain.getOffset()};
  for (const SmallVector<Value>& numbers :
       {SmallVector<Value>(plain.getSizes()), SmallVector<Value>(plain.getStrides())})
    results.append(applyPermutationMap<Value>(transpose.getPermutation(), numbers));
  rewriter.replaceOp(layout, results);
  return success();
}

void resolve(memref::DimOp size) {
  auto type = dyn_cast<MemRefType>(size.getSource().getType());
  if (!type || !type.isStrided() ||
      (!type.hasStaticShape() && rootOf(size.getSource()) == size.getSource()))
    return;
  Builder builder(size.getLoc(), size);
  auto layout = memref::ExtractStridedMetadataOp::create(builder, size.getSource());
  Value chosen;
  for (const auto [dimension, extent] : llvm::enumerate(layout.getSizes())) {
    chosen = chosen ? Value(select(equal({builder, size.getIndex()}, dimension), {builder, extent},
                                   {builder, chosen}))
                    : Value(extent);
  }
  if (chosen) size.replaceAllUsesWith(chosen);
}

}  // namespace

bool liesInRoot(Value view) {
  const auto whole = dyn_cast<MemRefType>(rootOf(view).getType());
  return whole && whole.getLayout().isIdentity() &&
         whole.getElementType() == getElementTypeOrSelf(view) &&
         cast<MemRefType>(view.getType()).isStrided();
}

SmallVector<Value> shiftsOf(Value view) {
  SmallVector<Value> shifts;
  for (const Value root = rootOf(view); view != root; view = view.getDefiningOp()->getOperand(0)) {
    if (auto shifted = view.getDefiningOp<memref::ViewOp>())
      shifts.push_back(shifted.getByteShift());
  }
  return shifts;
}

Value distanceInRoot(Builder& builder, Value view, ValueRange indices) {
  auto layout = memref::ExtractStridedMetadataOp::create(builder, view);
  Value linear = layout.getOffset();
  for (const Value shift : shiftsOf(view)) linear = arith::AddIOp::create(builder, linear, shift);
  for (const auto [index, stride] : llvm::zip(indices, layout.getStrides())) {
    linear = arith::AddIOp::create(builder, linear, arith::MulIOp::create(builder, index, stride));
  }
  return linear;
}

void flattenViews(Operation* root) {
  bool views = false;
  root->walk([&](Operation* op) {
    views |= isa<memref::ExtractStridedMetadataOp, memref::DimOp>(op) ||
             (op->getNumResults() == 1 && isa<MemRefType>(op->getResult(0).getType()) &&
              rootOf(op->getResult(0)) != op->getResult(0));
  });
  if (!views) return;
  root->walk([](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
            [](auto access) { flatten(access); })
        .Case(resolve);
  });
  MLIRContext* context = root->getContext();
  RewritePatternSet patterns(context);
  memref::populateResolveExtractStridedMetadataPatterns(patterns);
  memref::DimOp::getCanonicalizationPatterns(patterns, context);
  patterns.add(resolveTransposed);
  (void)applyPatternsGreedily(root, std::move(patterns));
}

}  // namespace passmill::compiler::portable
