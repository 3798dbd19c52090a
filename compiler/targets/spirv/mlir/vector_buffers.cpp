#include "compiler/targets/spirv/mlir/vector_buffers.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVAttributes.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"
#include "compiler/targets/spirv/mlir/flatten_views.h"

namespace passmill::compiler::portable {
namespace {

bool isStorageBuffer(Value root) {
  if (!isArgument(root)) return false;
  const Attribute space = cast<MemRefType>(root.getType()).getMemorySpace();
  if (const auto numbered = dyn_cast_or_null<IntegerAttr>(space)) return numbered.getValue() == 1;
  if (const auto storage = dyn_cast_or_null<spirv::StorageClassAttr>(space))
    return storage.getValue() == spirv::StorageClass::StorageBuffer;
  return !space ||
         space == gpu::AddressSpaceAttr::get(root.getContext(), gpu::AddressSpace::Global);
}

int64_t bitsIn(VectorType type) { return type.getNumElements() * type.getElementTypeBitWidth(); }

VectorType vectorOfBits(int64_t bits, Type element) {
  return VectorType::get({bits / element.getIntOrFloatBitWidth()}, element);
}

// The vectors of 16 or else 8 bytes that an access consists of, each at a multiple of its size.
// Null if there are none. A vector has four elements at most, so small ones travel in words.
VectorType pieceOf(Value view, VectorType type, uint64_t alignment) {
  const Type element = type.getElementType();
  const Value root = rootOf(view);
  if (type.getRank() != 1 || type.isScalable() || !element.isSignlessIntOrFloat() ||
      element != getElementTypeOrSelf(view) || !liesInRoot(view) || !isStorageBuffer(root) ||
      !cast<MemRefType>(view.getType()).isLastDimUnitStride()) {
    return {};
  }
  const int64_t width = element.getIntOrFloatBitWidth();
  if (!llvm::is_contained({8, 16, 32, 64}, width) ||
      (!isSpirvScalar(element) && !isEmulated(element))) {
    return {};
  }
  const auto whole = cast<MemRefType>(root.getType());
  for (const int64_t bits : {128, 64}) {
    if (bits > width && bitsIn(type) % bits == 0 && std::cmp_less_equal(bits / 8, alignment) &&
        (!whole.hasStaticShape() || whole.getNumElements() >= bits / width)) {
      return vectorOfBits(bits, width < 32 ? IntegerType::get(type.getContext(), 32) : element);
    }
  }
  return {};
}

// The same bits, in vectors of another length or element.
SmallVector<Value> regrouped(Builder& builder, SmallVector<Value> vectors, VectorType type) {
  const auto given = cast<VectorType>(vectors.front().getType());
  if (given == type) return vectors;
  if (given.getElementType() != type.getElementType()) {
    // Two words are four f16, so SPIR-V casts them with no need for integers of 16 bits.
    vectors = regrouped(builder, vectors, vectorOfBits(64, given.getElementType()));
    for (Value& part : vectors)
      part = vector::BitCastOp::create(builder, vectorOfBits(64, type.getElementType()), part);
    return regrouped(builder, vectors, type);
  }
  SmallVector<Value> results;
  SmallVector<Value> scalars;
  for (const Value vector : vectors) {
    for (const Value scalar : scalarsOf(builder, vector)) {
      scalars.push_back(scalar);
      if (std::cmp_equal(scalars.size(), type.getNumElements()))
        results.push_back(join(builder, type, std::exchange(scalars, {})));
    }
  }
  return results;
}

// How many elements of the buffer one such vector holds.
int64_t elementsIn(VectorType piece, Value buffer) {
  return bitsIn(piece) / getElementTypeOrSelf(buffer).getIntOrFloatBitWidth();
}

class Twins {
 public:
  explicit Twins(gpu::GPUFuncOp kernel) : kernel_(kernel) {}

  template <class Access>
  void redirect(Access access) {
    const VectorType type = access.getVectorType();
    const VectorType piece = pieceOf(access.getBase(), type, access.getAlignment().value_or(0));
    if (!piece) return;
    const Value twin = twinOf(cast<BlockArgument>(rootOf(access.getBase())), piece);
    Builder builder(access.getLoc(), access);
    const Number first =
        Number(builder, distanceInRoot(builder, access.getBase(), access.getIndices())) >>
        llvm::Log2_64(elementsIn(piece, access.getBase()));
    SmallVector<Value> places;
    for (const int64_t step : llvm::seq(bitsIn(type) / bitsIn(piece)))
      places.push_back(step == 0 ? first : first + step);
    if constexpr (std::is_same_v<Access, vector::LoadOp>) {
      const SmallVector<Value> loaded = llvm::map_to_vector(places, [&](Value place) -> Value {
        return memref::LoadOp::create(builder, twin, place);
      });
      access.replaceAllUsesWith(regrouped(builder, loaded, type).front());
    } else {
      for (const auto [value, place] :
           llvm::zip(regrouped(builder, {access.getValueToStore()}, piece), places))
        memref::StoreOp::create(builder, value, twin, place);
    }
    access.erase();
  }

  [[nodiscard]] SmallVector<unsigned> buffers() const {
    return llvm::map_to_vector(twins_, [](const auto& entry) { return entry.first.first; });
  }

 private:
  Value twinOf(BlockArgument buffer, VectorType piece) {
    Value& twin = twins_[{buffer.getArgNumber(), piece}];
    if (twin) return twin;
    // The elements after the last whole vector are not in it.
    const auto whole = cast<MemRefType>(buffer.getType());
    const int64_t length = whole.hasStaticShape()
                               ? whole.getNumElements() / elementsIn(piece, buffer)
                               : ShapedType::kDynamic;
    SmallVector<Type> inputs(kernel_.getArgumentTypes());
    twin = kernel_.front().insertArgument(inputs.size(), MemRefType::get({length}, piece),
                                          buffer.getLoc());
    inputs.push_back(twin.getType());
    kernel_.setType(FunctionType::get(kernel_.getContext(), inputs, {}));
    return twin;
  }

  gpu::GPUFuncOp kernel_;
  llvm::MapVector<std::pair<unsigned, Type>, Value> twins_;
};

}  // namespace

SmallVector<unsigned> addVectorTwins(gpu::GPUFuncOp kernel) {
  Twins twins(kernel);
  kernel.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<vector::LoadOp, vector::StoreOp>(
        [&](auto access) { twins.redirect(access); });
  });
  return twins.buffers();
}

}  // namespace passmill::compiler::portable
