#include "compiler/targets/spirv/mlir/vector_buffers.h"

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
  return !space ||
         space == gpu::AddressSpaceAttr::get(root.getContext(), gpu::AddressSpace::Global);
}

// The widest of SPIR-V's vectors that an access consists of, each at a multiple of its size. Null
// if there is none.
VectorType pieceOf(Value view, VectorType type, uint64_t alignment) {
  Type element = type.getElementType();
  const Value root = rootOf(view);
  if (type.getRank() != 1 || type.isScalable() || !element.isSignlessIntOrFloat() ||
      element != getElementTypeOrSelf(view) || !liesInRoot(view) || !isStorageBuffer(root) ||
      !cast<MemRefType>(view.getType()).isLastDimUnitStride()) {
    return {};
  }
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (isEmulated(element)) element = IntegerType::get(type.getContext(), bits);
  if (bits < 8 || !isSpirvScalar(element)) return {};
  const auto whole = cast<MemRefType>(root.getType());
  for (const int64_t lanes : {4, 2}) {
    if (type.getNumElements() % lanes == 0 && std::cmp_less_equal(lanes * bits / 8, alignment) &&
        (!whole.hasStaticShape() || whole.getNumElements() >= lanes)) {
      return VectorType::get({lanes}, element);
    }
  }
  return {};
}

// The same bits, in vectors of another length or element.
SmallVector<Value> regrouped(Builder& builder, ValueRange vectors, VectorType type) {
  if (vectors.front().getType() == type) return vectors;
  SmallVector<Value> results;
  SmallVector<Value> scalars;
  for (const Value vector : vectors) {
    for (const Value scalar : scalarsOf(builder, vector)) {
      scalars.push_back(builder.createOrFold<arith::BitcastOp>(type.getElementType(), scalar));
      if (std::cmp_equal(scalars.size(), type.getNumElements()))
        results.push_back(join(builder, type, std::exchange(scalars, {})));
    }
  }
  return results;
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
        llvm::Log2_64(piece.getNumElements());
    SmallVector<Value> places;
    for (const int64_t step : llvm::seq(type.getNumElements() / piece.getNumElements()))
      places.push_back(step == 0 ? first : first + step);
    if constexpr (std::is_same_v<Access, vector::LoadOp>) {
      const SmallVector<Value> loaded = llvm::map_to_vector(places, [&](Value place) -> Value {
        return memref::LoadOp::create(builder, twin, place);
      });
      access.replaceAllUsesWith(regrouped(builder, loaded, type).front());
    } else {
      for (const auto [value, place] :
           llvm::zip(regrouped(builder, access.getValueToStore(), piece), places))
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
    const int64_t length = whole.hasStaticShape() ? whole.getNumElements() / piece.getNumElements()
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
