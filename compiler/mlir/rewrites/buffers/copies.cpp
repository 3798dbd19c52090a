#include "compiler/mlir/rewrites/buffers/copies.h"

#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

void copyFrom(Builder& builder, memref::CopyOp copy, SmallVector<Value> indices) {
  const auto dimension = static_cast<int64_t>(indices.size());
  if (dimension == cast<MemRefType>(copy.getSource().getType()).getRank()) {
    memref::StoreOp::create(builder, memref::LoadOp::create(builder, copy.getSource(), indices),
                            copy.getTarget(), indices);
    return;
  }
  const Value size = builder.createOrFold<memref::DimOp>(copy.getSource(), dimension);
  const Value zero = indexConstant(builder, 0);
  loop(builder, zero, size, indexConstant(builder, 1), {}, [&](Value index, ValueRange) {
    indices.push_back(index);
    copyFrom(builder, copy, indices);
    return SmallVector<Value>();
  });
}

}  // namespace

void expandCopies(Operation* root) {
  root->walk([](memref::CopyOp copy) {
    if (!llvm::all_of(copy->getOperandTypes(), llvm::IsaPred<MemRefType>)) return;
    Builder builder(copy.getLoc(), copy);
    copyFrom(builder, copy, {});
    copy.erase();
  });
}

}  // namespace passmill::compiler::portable
