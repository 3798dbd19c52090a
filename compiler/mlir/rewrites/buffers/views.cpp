#include "compiler/mlir/rewrites/buffers/views.h"

#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {

Value viewAs(Builder& builder, Value base, MemRefType type, ValueRange unknowns) {
  const auto [known_strides, known_offset] = type.getStridesAndOffset();
  SmallVector<OpFoldResult> sizes = getAsIndexOpFoldResult(type.getContext(), type.getShape());
  SmallVector<OpFoldResult> strides = getAsIndexOpFoldResult(type.getContext(), known_strides);
  OpFoldResult offset = builder.getIndexAttr(known_offset);
  for (const auto [unknown, value] : llvm::zip_equal(unknownsOf(type), unknowns)) {
    if (unknown.kind == Unknown::Kind::kOffset) {
      offset = value;
    } else {
      (unknown.kind == Unknown::Kind::kSize ? sizes : strides)[unknown.dimension] = value;
    }
  }
  for (int64_t dimension = type.getRank() - 2; type.getLayout().isIdentity() && dimension >= 0;
       --dimension) {
    if (!ShapedType::isDynamic(known_strides[dimension])) continue;
    const Value inner = asIndex(builder, strides[dimension + 1]);
    strides[dimension] =
        arith::MulIOp::create(builder, inner, asIndex(builder, sizes[dimension + 1])).getResult();
  }
  return memref::ReinterpretCastOp::create(builder, type, base, offset, sizes, strides);
}

}  // namespace passmill::compiler::portable
