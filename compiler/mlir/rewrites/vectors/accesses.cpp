#include "compiler/mlir/rewrites/vectors/accesses.h"

#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"

namespace passmill::compiler::portable {
namespace {

struct Access {
  Value buffer;
  ValueRange corner;
  // What is stored, or what a load gives where the mask is false.
  Value values = {};
  Value mask = {};
  // From the corner, along the last dimension.
  Value distances = {};
  // The elements under the mask lie next to each other in the buffer.
  bool packed = false;
};

void accessByElement(Operation* op, const Access& access) {
  const auto buffer = dyn_cast<MemRefType>(access.buffer.getType());
  const bool loads = op->getNumResults() == 1;
  const auto type = cast<VectorType>((loads ? op->getResult(0) : access.values).getType());
  if (!buffer || type.isScalable()) return;
  Builder builder(op->getLoc(), op);
  const auto scalars = [&](Value value) {
    return value ? scalarsOf(builder, value) : SmallVector<Value>(type.getNumElements());
  };
  const auto one = [&](ValueRange indices, Value value) -> SmallVector<Value> {
    if (loads) return {memref::LoadOp::create(builder, access.buffer, indices)};
    memref::StoreOp::create(builder, value, access.buffer, indices);
    return {};
  };
  if (isa<VectorType>(buffer.getElementType())) {
    op->replaceAllUsesWith(one(access.corner, access.values));
    op->erase();
    return;
  }

  const SmallVector<Value> values = scalars(access.values);
  const SmallVector<Value> mask = scalars(access.mask);
  const SmallVector<Value> distances = scalars(access.distances);
  SmallVector<Value> corner = access.corner;
  SmallVector<Value> loaded;
  for (const auto& [position, value, active, distance] :
       llvm::zip(positionsIn(type), values, mask, distances)) {
    SmallVector<Value> indices = corner;
    const auto advance = [&](Value& index, Value by) {
      index = builder.createOrFold<arith::AddIOp>(index, by);
    };
    if (access.packed) {
      advance(corner.back(), arith::IndexCastUIOp::create(builder, builder.getIndexType(), active));
    } else if (distance) {
      advance(indices.back(), asIndex(builder, distance));
    } else {
      for (auto [index, step] : llvm::zip(llvm::reverse(indices), llvm::reverse(position)))
        advance(index, indexConstant(builder, step));
    }
    loaded.append(branch(builder, active, loads && active ? ValueRange(value) : ValueRange(),
                         [&] { return one(indices, value); }));
  }
  if (loads) op->getResult(0).replaceAllUsesWith(join(builder, type, loaded));
  op->erase();
}

}  // namespace

void scalarizeVectorAccesses(Operation* root, function_ref<bool(VectorType)> stays) {
  root->walk([&](Operation* any) {
    llvm::TypeSwitch<Operation*>(any)
        .Case([&](vector::LoadOp op) {
          if (!stays(op.getVectorType())) accessByElement(op, {op.getBase(), op.getIndices()});
        })
        .Case([&](vector::StoreOp op) {
          if (!stays(op.getVectorType()))
            accessByElement(op, {op.getBase(), op.getIndices(), op.getValueToStore()});
        })
        .Case<vector::MaskedLoadOp, vector::ExpandLoadOp>([&](auto op) {
          accessByElement(op, {op.getBase(),
                               op.getIndices(),
                               op.getPassThru(),
                               op.getMask(),
                               {},
                               isa<vector::ExpandLoadOp>(any)});
        })
        .Case<vector::MaskedStoreOp, vector::CompressStoreOp>([&](auto op) {
          accessByElement(op, {op.getBase(),
                               op.getIndices(),
                               op.getValueToStore(),
                               op.getMask(),
                               {},
                               isa<vector::CompressStoreOp>(any)});
        })
        .Case([](vector::GatherOp op) {
          accessByElement(
              op, {op.getBase(), op.getOffsets(), op.getPassThru(), op.getMask(), op.getIndices()});
        })
        .Case([](vector::ScatterOp op) {
          accessByElement(op, {op.getBase(), op.getOffsets(), op.getValueToStore(), op.getMask(),
                               op.getIndices()});
        });
  });
}

}  // namespace passmill::compiler::portable
