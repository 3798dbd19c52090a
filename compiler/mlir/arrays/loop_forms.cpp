#include "compiler/mlir/arrays/loop_forms.h"

#include <mlir/Dialect/Affine/Analysis/AffineAnalysis.h>
#include <mlir/Dialect/Affine/Utils.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/Dialect/SCF/Transforms/Transforms.h>

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/arrays/reading/loops.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/plain_affine.h"

namespace passmill::compiler::portable {
namespace {

std::string mismatchIn(Operation* op) {
  const auto place = op->getLoc()->findInstanceOf<FileLineColRange>();
  return "the operands of " + op->getName().getStringRef().str() +
         (place ? " at line " + std::to_string(place.getStartLine()) : "") +
         " have different sizes";
}

void requireSameSizes(linalg::LinalgOp op) {
  Builder builder(op.getLoc(), op);
  SmallVector<Extent> first(op.getNumLoops());
  for (OpOperand& operand : op->getOpOperands()) {
    for (const auto [index, result] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      const auto loop = dyn_cast<AffineDimExpr>(result);
      if (!loop) continue;
      const Extent extent = {operand.get(), index};
      Extent& model = first[loop.getPosition()];
      if (model.first) requireSameSize(builder, model, extent, mismatchIn(op));
      if (!model.first) model = extent;
    }
  }
}

// Upstream's loops are parallel wherever the operation says so, even if two iterations then store
// to one element.
bool storesOverlap(linalg::LinalgOp op) {
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  return llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand& output) {
    const ArrayRef<AffineExpr> indices = op.getMatchingIndexingMap(&output).getResults();
    return llvm::any_of(parallel, [&](unsigned loop) {
      return op.getStaticLoopRanges()[loop] != 1 &&
             !llvm::is_contained(indices, getAffineDimExpr(loop, op.getContext()));
    });
  });
}

void copyInParallel(memref::CopyOp copy, bool on_host) {
  Builder builder(copy.getLoc(), copy);
  const Value source = copy.getSource();
  SmallVector<Value> sizes;
  for (const int64_t dimension : llvm::seq(cast<MemRefType>(source.getType()).getRank())) {
    if (on_host)
      requireSameSize(builder, {source, dimension}, {copy.getTarget(), dimension},
                      mismatchIn(copy));
    sizes.push_back(builder.createOrFold<memref::DimOp>(source, dimension));
  }
  SmallVector<Value> indices;
  if (!sizes.empty()) {
    const SmallVector<Value> zeros(sizes.size(), indexConstant(builder, 0));
    const SmallVector<Value> ones(sizes.size(), indexConstant(builder, 1));
    auto loop = scf::ParallelOp::create(builder, zeros, sizes, ones);
    indices = loop.getInductionVars();
    builder.setInsertionPointToStart(loop.getBody());
  }
  memref::StoreOp::create(builder, memref::LoadOp::create(builder, source, indices),
                          copy.getTarget(), indices);
}

// Upstream's analysis takes any two buffers, and any two indices, to be different memory.
bool namesMemoryOnce(affine::AffineForOp loop) {
  SetVector<Value> read;
  SetVector<Value> written;
  for (const Access& access : accessesIn(loop))
    (access.writes ? written : read).insert(access.buffer);
  read.insert_range(written);
  return llvm::all_of(written, [&](Value buffer) {
    return buffer && hasDistinctElements(buffer) && llvm::all_of(read, [&](Value other) {
             return other == buffer || overlapOf(buffer, other) != Overlap::kPossible;
           });
  });
}

// A named product says what it sums, and not how each term is rounded.
void allowFusedMultiplyAdd(linalg::LinalgOp product) {
  for (auto op : product.getBlock()->getOps<arith::ArithFastMathInterface>()) {
    if (!isa<arith::MulFOp, arith::AddFOp>(op)) continue;
    const auto flags = op.getFastMathFlagsAttr().getValue() | arith::FastMathFlags::contract;
    op->setAttr(op.getFastMathAttrName(), arith::FastMathFlagsAttr::get(op.getContext(), flags));
  }
}

}  // namespace

void requireSameSize(Builder& builder, Extent a, Extent b, const Twine& message) {
  const Value left = builder.createOrFold<memref::DimOp>(a.first, a.second);
  const Value right = builder.createOrFold<memref::DimOp>(b.first, b.second);
  const Value same = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, left, right);
  if (!matchPattern(same, m_One())) cf::AssertOp::create(builder, same, message.str());
}

LogicalResult lowerLinalg(Operation* root, Operation* host) {
  const WalkResult walked = root->walk([&](linalg::LinalgOp op) -> WalkResult {
    if (!op.hasPureBufferSemantics()) return op->emitOpError("is on tensors, and needs buffers");
    if (op->getParentOp() == host) requireSameSizes(op);
    if (isa<linalg::ContractionOpInterface, linalg::ConvolutionOpInterface>(*op))
      allowFusedMultiplyAdd(op);
    IRRewriter rewriter(op);
    const bool ordered = storesOverlap(op);
    const std::optional<linalg::LinalgLoops> loops =
        ordered ? linalg::linalgOpToLoops(rewriter, op)
                : linalg::linalgOpToParallelLoops(rewriter, op);
    if (!loops) return op->emitOpError("cannot be lowered to loops");
    for (Operation* loop : *loops) {
      if (isa<scf::ForOp>(loop) && !ordered)
        loop->setAttr(arrays::kAnyOrderAttribute, rewriter.getUnitAttr());
    }
    op.erase();
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult makeParallelLoops(func::FuncOp host) {
  const WalkResult walked = host.walk([&](Operation* op) -> WalkResult {
    if (auto copy = dyn_cast<memref::CopyOp>(op);
        copy && llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>)) {
      if (copy.getSource() != copy.getTarget()) copyInParallel(copy, op->getParentOp() == host);
      copy.erase();
    } else if (auto forall = dyn_cast<scf::ForallOp>(op); forall && forall.getRank() > 0) {
      IRRewriter rewriter(op);
      return scf::forallToParallelLoop(rewriter, forall);
    }
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult lowerAffineLoops(func::FuncOp host) {
  for (const affine::AffineForOp loop : llvm::to_vector(host.getOps<affine::AffineForOp>())) {
    if (namesMemoryOnce(loop) && affine::isLoopParallel(loop))
      (void)affine::affineParallelize(loop);
  }
  return makeAffinePlain(host);
}

}  // namespace passmill::compiler::portable
