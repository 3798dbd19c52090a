#include "compiler/targets/spirv/mlir/buffers.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVAttributes.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/buffer_layout.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"
#include "compiler/targets/spirv/mlir/wide_vectors.h"

namespace passmill::compiler::portable {
namespace {

// A table is one instruction, and a driver may give each thread a copy.
constexpr int64_t kMaxTableElements = 16384;

unsigned bytesInMemory(Type type) { return bytesOf(type, kSpirvIndexBits); }

Type integerOfSameSize(Type scalar) {
  return IntegerType::get(scalar.getContext(), bytesInMemory(scalar) * 8);
}

Value toStored(Builder& builder, Value value, Type stored) {
  if (value.getType() == stored) return value;
  const Number x(builder, value);
  if (x.type().isIndex()) return x.to<arith::IndexCastUIOp>(stored);
  return (isa<FloatType>(x.type()) ? x.bits() : x).resized(stored.getIntOrFloatBitWidth());
}

Value fromStored(Builder& builder, Value value, Type type) {
  if (value.getType() == type) return value;
  if (type.isIndex()) return arith::IndexCastOp::create(builder, type, value);
  const Number bits = Number(builder, value).resized(type.getIntOrFloatBitWidth());
  return isa<FloatType>(type) ? bits.asFloat(type) : bits;
}

bool isAtomic(Operation* op) { return isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op); }

bool isPrivate(Value buffer) {
  const auto space = dyn_cast_or_null<spirv::StorageClassAttr>(
      cast<MemRefType>(buffer.getType()).getMemorySpace());
  return space && space.getValue() == spirv::StorageClass::Function;
}

// What an atomic operation makes of the element.
Value updated(Builder& builder, memref::AtomicRMWOp op, Value old) {
  if (op.getKind() == arith::AtomicRMWKind::assign) return op.getValue();
  return arith::getReductionOp(op.getKind(), builder, builder.getLoc(), old, op.getValue());
}

Value updated(Builder& builder, memref::GenericAtomicRMWOp op, Value old) {
  return inlineCopy(builder, op.getRegion().front(), old).front();
}

Value updated(Builder& /*builder*/, memref::StoreOp op, Value /*old*/) { return op.getValue(); }

// Returns what the element was.
Number compareAndSwap(Value buffer, ValueRange indices, const Number& expected, Value desired) {
  Builder& builder = expected.builder();
  auto swap = memref::GenericAtomicRMWOp::create(builder, buffer, indices);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(&swap.getRegion().front());
  const Number now(builder, swap.getCurrentValue());
  memref::AtomicYieldOp::create(builder, select(equal(now, expected), {builder, desired}, now));
  return {builder, swap.getResult()};
}

// Rewrites the accesses of a buffer whose elements have become `stored`, with a last dimension for
// the elements of a vector.
class Accesses {
 public:
  Accesses(Value buffer, Type element, Type stored)
      : buffer_(buffer),
        element_(element),
        scalar_(getElementTypeOrSelf(element)),
        stored_(stored) {}

  void rewrite(memref::LoadOp load) const {
    if (stored_ == element_) return;
    Builder builder(load.getLoc(), load);
    SmallVector<Value> scalars;
    for (const SmallVector<Value>& indices : places(builder, load.getIndices())) {
      scalars.push_back(
          fromStored(builder, memref::LoadOp::create(builder, buffer_, indices), scalar_));
    }
    load.replaceAllUsesWith(join(builder, element_, scalars));
    load.erase();
  }

  void rewrite(memref::StoreOp store) const {
    if (stored_ == element_) return;
    Builder builder(store.getLoc(), store);
    const SmallVector<Value> scalars = scalarsOf(builder, store.getValue());
    for (const auto& [scalar, indices] : llvm::zip(scalars, places(builder, store.getIndices())))
      memref::StoreOp::create(builder, toStored(builder, scalar, stored_), buffer_, indices);
    store.erase();
  }

  template <class Atomic>
  void rewrite(Atomic op) const {
    Builder builder(op.getLoc(), op);
    const auto next = [&](Value old) {
      return toStored(builder, updated(builder, op, fromStored(builder, old, scalar_)), stored_);
    };
    Value old = withInstruction(builder, op);
    if (!old && isPrivate(buffer_)) {
      old = memref::LoadOp::create(builder, buffer_, op.getIndices());
      memref::StoreOp::create(builder, next(old), buffer_, op.getIndices());
    } else if (!old) {
      // A wrong first guess costs what an atomic load would.
      const Number guess(builder, arith::ConstantOp::create(builder, builder.getZeroAttr(stored_)));
      old = iterate(
          {guess, {builder, arith::ConstantIntOp::create(builder, 1, 1)}},
          [](const Numbers& now) { return now[1]; },
          [&](const Numbers& now) -> Numbers {
            const Number seen = compareAndSwap(buffer_, op.getIndices(), now[0], next(now[0]));
            return {seen, ~equal(seen, now[0])};
          })[0];
    }
    op.replaceAllUsesWith(fromStored(builder, old, scalar_));
    op.erase();
  }

 private:
  // Null if SPIR-V has none for it.
  Value withInstruction(Builder& builder, Operation* op) const {
    using enum arith::AtomicRMWKind;
    auto simple = dyn_cast<memref::AtomicRMWOp>(op);
    if (!simple || isPrivate(buffer_) ||
        (simple.getKind() != assign && (stored_ != scalar_ || simple.getKind() == muli))) {
      return {};
    }
    return memref::AtomicRMWOp::create(builder, stored_, simple.getKind(),
                                       toStored(builder, simple.getValue(), stored_), buffer_,
                                       simple.getIndices());
  }

  SmallVector<SmallVector<Value>> places(Builder& builder, ValueRange indices) const {
    const auto vector = dyn_cast<VectorType>(element_);
    SmallVector<SmallVector<Value>> all(vector ? vector.getNumElements() : 1, indices);
    if (!vector) return all;
    for (auto [lane, place] : llvm::enumerate(all))
      place.push_back(indexConstant(builder, static_cast<int64_t>(lane)));
    return all;
  }

  Value buffer_;
  Type element_;
  Type scalar_;
  Type stored_;
};

// Rewrites the accesses of a buffer whose elements of 1 or 2 bytes have become parts of words. They
// all become atomic, since other threads may be changing the rest of a word.
class PackedAccesses {
 public:
  PackedAccesses(Value buffer, MemRefType unpacked) : buffer_(buffer), unpacked_(unpacked) {}

  void rewrite(memref::LoadOp load) const {
    Builder builder(load.getLoc(), load);
    const auto [index, shift] = placeOf(builder, load.getIndices());
    const Value word = memref::AtomicRMWOp::create(builder, arith::AtomicRMWKind::ori,
                                                   shift.like(0), buffer_, index);
    load.replaceAllUsesWith(elementOf(word, shift));
    load.erase();
  }

  template <class Update>
  void rewrite(Update op) const {
    Builder builder(op.getLoc(), op);
    const auto [index, shift] = placeOf(builder, op.getIndices());
    auto atomic = memref::GenericAtomicRMWOp::create(builder, buffer_, index);
    builder.setInsertionPointToStart(&atomic.getRegion().front());
    const Number word(builder, atomic.getCurrentValue());
    const Number next(builder,
                      toStored(builder, updated(builder, op, elementOf(word, shift)), word.type()));
    const Number field = shift.like(llvm::maskTrailingOnes<uint32_t>(bits())) << shift;
    memref::AtomicYieldOp::create(builder, (word & ~field) | (next << shift));
    builder.setInsertionPointAfter(atomic);
    for (Value old : op->getResults()) old.replaceAllUsesWith(elementOf(atomic, shift));
    op.erase();
  }

 private:
  [[nodiscard]] unsigned bits() const { return bytesInMemory(unpacked_.getElementType()) * 8; }

  // The index of the element's word, and its lowest bit in that.
  std::pair<Value, Number> placeOf(Builder& builder, ValueRange indices) const {
    Number linear(builder, indices.empty() ? indexConstant(builder, 0) : indices.front());
    for (size_t dimension = 1; dimension < indices.size(); ++dimension)
      linear = linear * unpacked_.getShape()[dimension] + Number(builder, indices[dimension]);
    const unsigned parts = 32 / bits();
    return {linear / parts,
            ((linear % parts) * bits()).to<arith::IndexCastUIOp>(builder.getI32Type())};
  }

  [[nodiscard]] Value elementOf(Value word, const Number& shift) const {
    Builder& builder = shift.builder();
    return fromStored(builder, Number(builder, word) >> shift, unpacked_.getElementType());
  }

  Value buffer_;
  MemRefType unpacked_;
};

template <class Rewriter>
void rewriteAccesses(ArrayRef<Operation*> users, const Rewriter& accesses) {
  for (Operation* user : users) {
    llvm::TypeSwitch<Operation*>(user)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
            [&](auto access) { accesses.rewrite(access); });
  }
}

// Whatever its dynamic sizes are.
bool fillsWords(MemRefType type) {
  const Type element = type.getElementType();
  if (!element.isIntOrFloat() || !type.getLayout().isIdentity()) return false;
  uint64_t bytes = bytesInMemory(element);
  for (const int64_t size : type.getShape()) bytes *= ShapedType::isDynamic(size) ? 1 : size;
  return bytes % 4 == 0;
}

// Vulkan has no atomics on less than a word. The last word must lie within the host's buffer.
LogicalResult packIntoWords(Value buffer, Operation* atomic, const DenseSet<Value>& whole_words) {
  const auto type = cast<MemRefType>(buffer.getType());
  const bool fixed = type.hasStaticShape();
  const bool fits = fixed ? !isa<BlockArgument>(buffer) || fillsWords(type)
                          : type.getRank() == 1 && whole_words.contains(buffer);
  if (!fits) {
    return atomic->emitOpError("is on ")
           << type.getElementType() << ", and Vulkan has atomics only for words of 4 bytes, so "
           << "the buffer needs a plain layout, and static sizes that make a multiple of 4 bytes";
  }
  const int64_t words = fixed ? llvm::divideCeilSigned(
                                    type.getNumElements() * bytesInMemory(type.getElementType()), 4)
                              : ShapedType::kDynamic;
  buffer.setType(type.clone({words}, IntegerType::get(type.getContext(), 32)));
  rewriteAccesses(llvm::to_vector(buffer.getUsers()), PackedAccesses(buffer, type));
  return success();
}

LogicalResult conformBuffer(Value buffer, const DenseSet<Value>& whole_words) {
  const auto type = cast<MemRefType>(buffer.getType());
  if (type.hasStaticShape() && type.getNumElements() > std::numeric_limits<int32_t>::max()) {
    return emitError(buffer.getLoc())
           << type << " has more elements than an index of 32 bits reaches";
  }
  const Type element = type.getElementType();
  const Type scalar = getElementTypeOrSelf(element);
  const SmallVector<Operation*> users(buffer.getUsers());
  // The conversion refuses what is left.
  if ((!isSpirvScalar(scalar) && !isEmulated(scalar)) || !type.getLayout().isIdentity() ||
      !llvm::all_of(users, [](Operation* user) {
        return isAtomic(user) || isa<memref::LoadOp, memref::StoreOp, memref::DeallocOp>(user);
      })) {
    return success();
  }
  const auto* atomic = llvm::find_if(users, isAtomic);
  const bool shared_atomics = atomic != users.end() && !isPrivate(buffer);
  if (shared_atomics && bytesInMemory(scalar) < 4) {
    if (failed(packIntoWords(buffer, *atomic, whole_words))) return failure();
    return conformBuffer(buffer, whole_words);
  }

  const bool as_integer = isEmulated(scalar) || scalar.isInteger(1) || scalar.isIndex() ||
                          (shared_atomics && isa<FloatType>(scalar));
  Type stored = as_integer ? integerOfSameSize(scalar) : scalar;
  // SPIR-V has no empty arrays.
  SmallVector<int64_t> shape(type.getShape());
  llvm::replace(shape, 0, 1);
  if (const auto vector = dyn_cast<VectorType>(element)) {
    if (as_integer || isWide(vector) || vector.getNumElements() == 3) {
      shape.push_back(bytesInMemory(vector) / bytesInMemory(scalar));
    } else {
      stored = vector;
    }
  }
  buffer.setType(
      MemRefType::get(shape, stored, MemRefLayoutAttrInterface(), type.getMemorySpace()));
  rewriteAccesses(users, Accesses(buffer, element, stored));
  return success();
}

// Null on failure.
Value localCopy(Builder& builder, memref::GetGlobalOp use) {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(use, use.getNameAttr());
  const MemRefType type = use.getType();
  const auto in = [&](gpu::AddressSpace space) -> MemRefType {
    return MemRefType::Builder(type).setMemorySpace(builder.getAttr<gpu::AddressSpaceAttr>(space));
  };
  if (localSpaceOf(type) == gpu::AddressSpace::Workgroup && global.isUninitialized())
    return memref::AllocOp::create(builder, type);
  const auto values = dyn_cast_or_null<DenseIntOrFPElementsAttr>(global.getConstantInitValue());
  if (!values) {
    use.emitOpError("needs a constant with dense values, or workgroup memory: Vulkan has no other ")
        << "variables, so pass '" << use.getName() << "' as an argument";
    return {};
  }
  if (values.size() > kMaxTableElements) {
    use.emitOpError("is of a table of ")
        << values.size() << " elements, and the limit on Vulkan is " << kMaxTableElements
        << "; pass it as an argument";
    return {};
  }
  const auto fits = [](const APInt& index) { return index.isSignedIntN(32) || index.isIntN(32); };
  if (type.getElementType().isIndex() && !llvm::all_of(values.getValues<APInt>(), fits)) {
    use.emitOpError("is of a table with too large an index: an index has 32 bits on Vulkan");
    return {};
  }
  auto table = memref::AllocaOp::create(builder, in(gpu::AddressSpace::Private));
  if (!values.empty()) table->setAttr(kInitialAttribute, values);
  return memref::MemorySpaceCastOp::create(builder, type, table);
}

}  // namespace

LogicalResult localizeGlobals(gpu::GPUFuncOp kernel) {
  DenseMap<Attribute, Value> copies;
  const WalkResult walked = kernel.walk([&](memref::GetGlobalOp use) {
    Value& copy = copies[use.getNameAttr()];
    Builder builder = Builder::atBlockBegin(use.getLoc(), &kernel.front());
    if (!copy) copy = localCopy(builder, use);
    if (!copy) return WalkResult::interrupt();
    use.replaceAllUsesWith(copy);
    use.erase();
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

DenseSet<Value> argumentsOfWholeWords(Operation* root) {
  DenseSet<Value> found;
  root->walk([&](memref::ReinterpretCastOp view) {
    if (isArgument(view.getSource()) && view.getSource().hasOneUse() && fillsWords(view.getType()))
      found.insert(view.getSource());
  });
  return found;
}

LogicalResult conformBuffers(gpu::GPUFuncOp kernel, const DenseSet<Value>& whole_words) {
  SmallVector<Value> buffers;
  for (BlockArgument argument : kernel.getArguments()) {
    const Type type = argument.getType();
    if (isa<MemRefType>(type)) buffers.push_back(argument);
    if (isWide(type) && cast<VectorType>(type).getNumElements() > 1) {
      return emitError(argument.getLoc(), "kernel '")
             << kernel.getName() << "' takes " << type << ", which a Vulkan host cannot pass";
    }
    if (!isEmulated(type)) continue;
    Builder builder = Builder::atBlockBegin(argument.getLoc(), &kernel.front());
    const SmallVector<OpOperand*> uses(llvm::make_pointer_range(argument.getUses()));
    argument.setType(integerOfSameSize(type));
    const Value value = fromStored(builder, argument, type);
    for (OpOperand* use : uses) use->set(value);
  }
  kernel.walk([&](Operation* op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op)) buffers.push_back(op->getResult(0));
  });
  for (const Value buffer : buffers) {
    if (failed(conformBuffer(buffer, whole_words))) return failure();
  }
  kernel.setType(FunctionType::get(kernel.getContext(), kernel.front().getArgumentTypes(), {}));
  return success();
}

std::optional<CompareAndSwap> matchCompareAndSwap(memref::GenericAtomicRMWOp op) {
  Block& body = op.getRegion().front();
  auto choice = body.back().getOperand(0).getDefiningOp<arith::SelectOp>();
  auto test = choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  const auto isOutside = [&](Value value) { return value.getParentBlock() != &body; };
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      test.getLhs() != op.getCurrentValue() || choice.getFalseValue() != op.getCurrentValue() ||
      !isOutside(test.getRhs()) || !isOutside(choice.getTrueValue())) {
    return std::nullopt;
  }
  return CompareAndSwap{.expected = test.getRhs(), .desired = choice.getTrueValue()};
}

}  // namespace passmill::compiler::portable
