#include "compiler/mlir/buffer_layout.h"

namespace passmill::compiler::portable {

SmallVector<Unknown> unknownsOf(MemRefType type) {
  SmallVector<Unknown> unknowns;
  for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
    if (type.isDynamicDim(dimension)) unknowns.push_back({Unknown::Kind::kSize, dimension});
  }
  if (type.getLayout().isIdentity()) return unknowns;
  const auto [strides, offset] = type.getStridesAndOffset();
  for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
    if (ShapedType::isDynamic(strides[dimension]))
      unknowns.push_back({Unknown::Kind::kStride, dimension});
  }
  if (ShapedType::isDynamic(offset)) unknowns.push_back({Unknown::Kind::kOffset, 0});
  return unknowns;
}

unsigned bytesOf(Type type, unsigned index_bits) {
  if (const auto vector = dyn_cast<VectorType>(type)) {
    // Each row is padded by itself.
    const int64_t row = vector.getRank() == 0 ? 1 : vector.getShape().back();
    return vector.getNumElements() / row * llvm::PowerOf2Ceil(row) *
           bytesOf(vector.getElementType(), index_bits);
  }
  if (const auto pair = dyn_cast<ComplexType>(type))
    return 2 * bytesOf(pair.getElementType(), index_bits);
  if (!type.isIntOrFloat()) return index_bits / 8;
  return llvm::PowerOf2Ceil(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8));
}

std::optional<std::string> contentsOf(Attribute array, unsigned index_bits) {
  const auto dense = dyn_cast_or_null<DenseIntOrFPElementsAttr>(array);
  if (!dense || !dense.getElementType().isIntOrIndexOrFloat()) return std::nullopt;
  const Type element = dense.getElementType();
  const unsigned each = bytesOf(element, index_bits);
  std::string bytes;
  bytes.reserve(each * dense.getNumElements());
  const auto append = [&](const APInt& bits) {
    bytes.append(reinterpret_cast<const char*>(bits.zextOrTrunc(8 * each).getRawData()), each);
  };
  if (isa<FloatType>(element)) {
    for (const APFloat& number : dense.getValues<APFloat>()) append(number.bitcastToAPInt());
  } else {
    llvm::for_each(dense.getValues<APInt>(), append);
  }
  return bytes;
}

}  // namespace passmill::compiler::portable
