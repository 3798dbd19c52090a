#include "compiler/mlir/rewrites/numbers/words.h"

#include "compiler/mlir/rewrites/vectors/scalars.h"

namespace passmill::compiler::portable {
namespace {

constexpr unsigned kWordBits = 32;

Value resized(Builder& builder, Value integer, unsigned bits) {
  const Type type = builder.getIntegerType(bits);
  if (integer.getType() == type) return integer;
  if (integer.getType().getIntOrFloatBitWidth() < bits)
    return builder.createOrFold<arith::ExtUIOp>(type, integer);
  return builder.createOrFold<arith::TruncIOp>(type, integer);
}

template <class Shift>
Value shifted(Builder& builder, Value integer, unsigned distance) {
  if (distance == 0) return integer;
  return Shift::create(builder, integer,
                       arith::ConstantIntOp::create(builder, integer.getType(), distance));
}

// Hands out the places of pieces of up to 32 bits. None straddles two words.
struct Cursor {
  size_t words = 0;
  unsigned used = kWordBits;

  // The offset in the last word.
  unsigned take(unsigned bits) {
    if (used + bits > kWordBits) {
      ++words;
      used = 0;
    }
    return std::exchange(used, used + bits);
  }
};

}  // namespace

bool Words::canHold(Type type) {
  const auto vector = dyn_cast<VectorType>(type);
  return getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat() &&
         (vector ? !vector.isScalable() : !isa<ShapedType>(type));
}

unsigned Words::bitsOf(Type scalar) const {
  return scalar.isIndex() ? index_bits_ : scalar.getIntOrFloatBitWidth();
}

SmallVector<Value> Words::pack(Builder& builder, ValueRange values) const {
  SmallVector<Value> words;
  Cursor cursor;
  for (const Value value : values) {
    for (const Value scalar : scalarsOf(builder, value)) {
      const unsigned bits = bitsOf(scalar.getType());
      const Type type = builder.getIntegerType(bits);
      const Value integer = scalar.getType().isIndex()
                                ? builder.createOrFold<arith::IndexCastOp>(type, scalar)
                                : builder.createOrFold<arith::BitcastOp>(type, scalar);
      for (unsigned low = 0; low < bits; low += kWordBits) {
        const unsigned offset = cursor.take(std::min(kWordBits, bits - low));
        const Value piece =
            resized(builder, shifted<arith::ShRUIOp>(builder, integer, low), kWordBits);
        if (offset == 0) {
          words.push_back(piece);
        } else {
          words.back() = arith::OrIOp::create(builder, words.back(),
                                              shifted<arith::ShLIOp>(builder, piece, offset));
        }
      }
    }
  }
  return words;
}

SmallVector<Value> Words::unpack(Builder& builder, ValueRange words, TypeRange types) const {
  Cursor cursor;
  const auto next = [&](Type type) {
    const unsigned bits = bitsOf(type);
    Value integer;
    for (unsigned low = 0; low < bits; low += kWordBits) {
      const unsigned offset = cursor.take(std::min(kWordBits, bits - low));
      const Value word = shifted<arith::ShRUIOp>(builder, words[cursor.words - 1], offset);
      const Value piece = shifted<arith::ShLIOp>(builder, resized(builder, word, bits), low);
      integer = integer ? arith::OrIOp::create(builder, integer, piece) : piece;
    }
    return type.isIndex() ? builder.createOrFold<arith::IndexCastOp>(type, integer)
                          : builder.createOrFold<arith::BitcastOp>(type, integer);
  };
  SmallVector<Value> values;
  for (const Type type : types) {
    const auto vector = dyn_cast<VectorType>(type);
    SmallVector<Value> scalars(vector ? vector.getNumElements() : 1);
    for (Value& scalar : scalars) scalar = next(getElementTypeOrSelf(type));
    values.push_back(vector ? vector::FromElementsOp::create(builder, vector, scalars)
                            : scalars.front());
  }
  return values;
}

}  // namespace passmill::compiler::portable
