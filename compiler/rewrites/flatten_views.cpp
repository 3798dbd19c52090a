#include "compiler/rewrites/flatten_views.h"

#include <mlir/Dialect/MemRef/Transforms/Transforms.h>

#include "compiler/analysis/accesses.h"
#include "compiler/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

template <class Access>
void flatten(Access access) {
  Value view = access.getMemref();
  const Value root = rootOf(view);
  if (root == view || !cast<MemRefType>(root.getType()).getLayout().isIdentity() ||
      getElementTypeOrSelf(root) != getElementTypeOrSelf(view) ||
      !access.getMemRefType().isStrided()) {
    return;
  }
  Builder builder(access.getLoc(), access);
  auto layout = memref::ExtractStridedMetadataOp::create(builder, view);
  Value linear = layout.getOffset();
  for (const auto [index, stride] : llvm::zip(access.getIndices(), layout.getStrides())) {
    linear = arith::AddIOp::create(builder, linear, arith::MulIOp::create(builder, index, stride));
  }
  // The conversion to SPIR-V adds the indices up by their strides, so the last may exceed its size.
  SmallVector<Value> indices(cast<MemRefType>(root.getType()).getRank(), indexConstant(builder, 0));
  if (!indices.empty()) indices.back() = linear;
  access.getMemrefMutable().assign(root);
  access.getIndicesMutable().assign(indices);
}

void resolve(memref::DimOp size) {
  const std::optional<int64_t> dimension = size.getConstantIndex();
  auto type = dyn_cast<MemRefType>(size.getSource().getType());
  if (!dimension || !type || !type.isStrided() || rootOf(size.getSource()) == size.getSource())
    return;
  Builder builder(size.getLoc(), size);
  size.replaceAllUsesWith(
      memref::ExtractStridedMetadataOp::create(builder, size.getSource()).getSizes()[*dimension]);
}

}  // namespace

void flattenViews(Operation* root) {
  bool views = false;
  root->walk([&](Operation* op) {
    views |= op->getNumResults() == 1 && isa<MemRefType>(op->getResult(0).getType()) &&
             rootOf(op->getResult(0)) != op->getResult(0);
  });
  if (!views) return;
  root->walk([](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>(
            [](auto access) { flatten(access); })
        .Case(resolve);
  });
  MLIRContext* context = root->getContext();
  RewritePatternSet patterns(context);
  memref::populateResolveExtractStridedMetadataPatterns(patterns);
  memref::DimOp::getCanonicalizationPatterns(patterns, context);
  (void)applyPatternsGreedily(root, std::move(patterns));
}

}  // namespace passmill::compiler::portable
