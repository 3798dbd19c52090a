#include "compiler/targets/spirv/mlir/patterns.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h>

#include "compiler/targets/spirv/mlir/buffers.h"

namespace passmill::compiler::portable {
namespace {

using Rewriter = ConversionPatternRewriter;

// A pattern from a function.
template <class Op,
          LogicalResult (*Convert)(Op, typename Op::Adaptor, const TypeConverter&, Rewriter&)>
struct Conversion : OpConversionPattern<Op> {
  using OpConversionPattern<Op>::OpConversionPattern;
  LogicalResult matchAndRewrite(Op op, Op::Adaptor adaptor, Rewriter& rewriter) const override {
    return Convert(op, adaptor, *this->getTypeConverter(), rewriter);
  }
};

// Null if there are not several, or one cannot be converted.
Type packed(TypeRange results, const TypeConverter& types) {
  SmallVector<Type> members;
  if (results.size() < 2 || failed(types.convertTypes(results, members))) return {};
  return spirv::StructType::get(members);
}

LogicalResult functionOfSeveralResults(func::FuncOp function, func::FuncOp::Adaptor /*adaptor*/,
                                       const TypeConverter& types, Rewriter& rewriter) {
  const Type result = packed(function.getResultTypes(), types);
  TypeConverter::SignatureConversion signature(function.getNumArguments());
  if (!result || failed(types.convertSignatureArgs(function.getArgumentTypes(), signature)))
    return failure();
  auto converted =
      spirv::FuncOp::create(rewriter, function.getLoc(), function.getName(),
                            rewriter.getFunctionType(signature.getConvertedTypes(), result));
  rewriter.inlineRegionBefore(function.getBody(), converted.getBody(), converted.end());
  rewriter.eraseOp(function);
  return rewriter.convertRegionTypes(&converted.getBody(), types, &signature);
}

LogicalResult returnOfSeveral(func::ReturnOp op, func::ReturnOp::Adaptor adaptor,
                              const TypeConverter& types, Rewriter& rewriter) {
  const Type result = packed(op.getOperandTypes(), types);
  if (!result) return failure();
  rewriter.replaceOpWithNewOp<spirv::ReturnValueOp>(
      op,
      spirv::CompositeConstructOp::create(rewriter, op.getLoc(), result, adaptor.getOperands()));
  return success();
}

LogicalResult callOfSeveralResults(func::CallOp op, func::CallOp::Adaptor adaptor,
                                   const TypeConverter& types, Rewriter& rewriter) {
  const Type result = packed(op.getResultTypes(), types);
  if (!result) return failure();
  const Value all = spirv::FunctionCallOp::create(rewriter, op.getLoc(), result,
                                                  adaptor.getOperands(), op->getAttrs())
                        .getReturnValue();
  SmallVector<Value> results;
  for (int32_t index = 0; std::cmp_less(index, op.getNumResults()); ++index) {
    results.push_back(spirv::CompositeExtractOp::create(rewriter, op.getLoc(), all, index));
  }
  rewriter.replaceOp(op, results);
  return success();
}

// Upstream's barrier orders workgroup memory only, and gpu.barrier promises all of it.
LogicalResult barrier(gpu::BarrierOp op, gpu::BarrierOp::Adaptor /*adaptor*/,
                      const TypeConverter& /*types*/, Rewriter& rewriter) {
  using spirv::MemorySemantics;
  rewriter.replaceOpWithNewOp<spirv::ControlBarrierOp>(
      op, spirv::Scope::Workgroup, spirv::Scope::Workgroup,
      MemorySemantics::AcquireRelease | MemorySemantics::WorkgroupMemory |
          MemorySemantics::UniformMemory);
  return success();
}

// Upstream's needs the width of the subgroup when it compiles.
LogicalResult shuffle(gpu::ShuffleOp op, gpu::ShuffleOp::Adaptor adaptor,
                      const TypeConverter& /*types*/, Rewriter& rewriter) {
  const Location at = op.getLoc();
  Value source = adaptor.getOffset();
  if (op.getMode() != gpu::ShuffleMode::IDX) {
    const Value lane = spirv::getBuiltinVariableValue(op, spirv::BuiltIn::SubgroupLocalInvocationId,
                                                      rewriter.getI32Type(), rewriter);
    if (op.getMode() == gpu::ShuffleMode::XOR)
      source = spirv::BitwiseXorOp::create(rewriter, at, lane, source);
    if (op.getMode() == gpu::ShuffleMode::DOWN)
      source = spirv::IAddOp::create(rewriter, at, lane, source);
    if (op.getMode() == gpu::ShuffleMode::UP)
      source = spirv::ISubOp::create(rewriter, at, lane, source);
  }
  const Value moved = spirv::GroupNonUniformShuffleOp::create(rewriter, at, spirv::Scope::Subgroup,
                                                              adaptor.getValue(), source);
  rewriter.replaceOp(op,
                     {moved, spirv::ULessThanOp::create(rewriter, at, source, adaptor.getWidth())});
  return success();
}

// Upstream has the arithmetic ones.
LogicalResult bitwiseReduction(gpu::SubgroupReduceOp op, gpu::SubgroupReduceOp::Adaptor adaptor,
                               const TypeConverter& types, Rewriter& rewriter) {
  if (op.getClusterStride() != 1) return failure();
  const std::optional<uint32_t> size = op.getClusterSize();
  const auto replace = [&]<class Reduce>() {
    Value cluster;
    if (size) {
      cluster = spirv::ConstantOp::create(rewriter, op.getLoc(), rewriter.getI32Type(),
                                          rewriter.getI32IntegerAttr(static_cast<int32_t>(*size)));
    }
    rewriter.replaceOpWithNewOp<Reduce>(
        op, types.convertType(op.getType()), spirv::Scope::Subgroup,
        size ? spirv::GroupOperation::ClusteredReduce : spirv::GroupOperation::Reduce,
        adaptor.getValue(), cluster);
    return success();
  };
  switch (op.getOp()) {
    case gpu::AllReduceOperation::AND:
      return replace.operator()<spirv::GroupNonUniformBitwiseAndOp>();
    case gpu::AllReduceOperation::OR:
      return replace.operator()<spirv::GroupNonUniformBitwiseOrOp>();
    case gpu::AllReduceOperation::XOR:
      return replace.operator()<spirv::GroupNonUniformBitwiseXorOp>();
    default:
      return failure();
  }
}

// MLIR's atomics promise no order among other accesses. Upstream's name an order but no memory for
// it, which Vulkan forbids.
constexpr spirv::MemorySemantics kRelaxed = spirv::MemorySemantics::None;

// The element of an atomic operation, and who may see it. The pointer is null on failure.
template <class Atomic>
std::pair<Value, spirv::Scope> placeOf(Atomic op, typename Atomic::Adaptor adaptor,
                                       const TypeConverter& types, Rewriter& rewriter) {
  const auto buffer = cast<MemRefType>(op.getMemref().getType());
  const auto space = dyn_cast_or_null<spirv::StorageClassAttr>(buffer.getMemorySpace());
  if (!space || !buffer.getElementType().isIntOrIndex()) return {};
  return {spirv::getElementPtr(static_cast<const SPIRVTypeConverter&>(types), buffer,
                               adaptor.getMemref(), adaptor.getIndices(), op.getLoc(), rewriter),
          space.getValue() == spirv::StorageClass::Workgroup ? spirv::Scope::Workgroup
                                                             : spirv::Scope::Device};
}

LogicalResult atomic(memref::AtomicRMWOp op, memref::AtomicRMWOp::Adaptor adaptor,
                     const TypeConverter& types, Rewriter& rewriter) {
  const auto replace = [&]<class Instruction>() {
    const auto [element, scope] = placeOf(op, adaptor, types, rewriter);
    if (!element) return failure();
    rewriter.replaceOpWithNewOp<Instruction>(op, adaptor.getValue().getType(), element, scope,
                                             kRelaxed, adaptor.getValue());
    return success();
  };
  using enum arith::AtomicRMWKind;
  switch (op.getKind()) {
    case addi:
      return replace.operator()<spirv::AtomicIAddOp>();
    case andi:
      return replace.operator()<spirv::AtomicAndOp>();
    case assign:
      return replace.operator()<spirv::AtomicExchangeOp>();
    case maxs:
      return replace.operator()<spirv::AtomicSMaxOp>();
    case maxu:
      return replace.operator()<spirv::AtomicUMaxOp>();
    case mins:
      return replace.operator()<spirv::AtomicSMinOp>();
    case minu:
      return replace.operator()<spirv::AtomicUMinOp>();
    case ori:
      return replace.operator()<spirv::AtomicOrOp>();
    case xori:
      return replace.operator()<spirv::AtomicXorOp>();
    default:
      return failure();
  }
}

LogicalResult convertCompareAndSwap(memref::GenericAtomicRMWOp op,
                                    memref::GenericAtomicRMWOp::Adaptor adaptor,
                                    const TypeConverter& types, Rewriter& rewriter) {
  const std::optional<CompareAndSwap> swap = matchCompareAndSwap(op);
  if (!swap) return failure();
  const auto [element, scope] = placeOf(op, adaptor, types, rewriter);
  if (!element) return failure();
  const Value desired = rewriter.getRemappedValue(swap->desired);
  rewriter.replaceOpWithNewOp<spirv::AtomicCompareExchangeOp>(
      op, desired.getType(), element, scope, kRelaxed, kRelaxed, desired,
      rewriter.getRemappedValue(swap->expected));
  return success();
}

// One store of a constant array, which drivers recognize as a table.
LogicalResult table(memref::AllocaOp op, memref::AllocaOp::Adaptor /*adaptor*/,
                    const TypeConverter& types, Rewriter& rewriter) {
  const auto initial = op->getAttrOfType<DenseElementsAttr>(kInitialAttribute);
  const auto pointer = types.convertType<spirv::PointerType>(op.getType());
  const auto wrapper = pointer ? dyn_cast<spirv::StructType>(pointer.getPointeeType()) : nullptr;
  if (!initial || !wrapper) return failure();
  const auto array = cast<spirv::ArrayType>(wrapper.getElementType(0));
  const Type element = array.getElementType();
  const unsigned width = element.getIntOrFloatBitWidth();
  const SmallVector<Attribute> values =
      llvm::map_to_vector(initial.getValues<Attribute>(), [&](Attribute value) -> Attribute {
        const auto real = dyn_cast<FloatAttr>(value);
        if (real && real.getType() == element) return value;
        const APInt bits =
            real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(value).getValue();
        return IntegerAttr::get(element, bits.zextOrTrunc(width));
      });
  Builder builder(op.getLoc(), rewriter);
  const Value variable =
      spirv::VariableOp::create(builder, pointer, spirv::StorageClass::Function, Value());
  const Value first = spirv::ConstantOp::getZero(builder.getI32Type(), op.getLoc(), builder);
  const Value inside = spirv::AccessChainOp::create(builder, variable, first);
  spirv::StoreOp::create(builder, inside,
                         spirv::ConstantOp::create(builder, array, builder.getArrayAttr(values)));
  rewriter.replaceOp(op, variable);
  return success();
}

template <class From, class To>
struct Instruction : OpConversionPattern<From> {
  using OpConversionPattern<From>::OpConversionPattern;
  LogicalResult matchAndRewrite(From op, From::Adaptor adaptor, Rewriter& rewriter) const override {
    const Type type = this->getTypeConverter()->convertType(op.getType());
    if (!type) return failure();
    rewriter.replaceOpWithNewOp<To>(op, type, adaptor.getOperands());
    return success();
  }
};

// Without the decoration, a driver may both fuse and reorder.
template <class From, class To>
struct AsWritten : OpConversionPattern<From> {
  using OpConversionPattern<From>::OpConversionPattern;
  LogicalResult matchAndRewrite(From op, From::Adaptor adaptor, Rewriter& rewriter) const override {
    const Type type = this->getTypeConverter()->convertType(op.getType());
    if (!type || arith::bitEnumContainsAll(op.getFastmath(), kFusesAndReorders)) return failure();
    rewriter.replaceOpWithNewOp<To>(op, type, adaptor.getOperands())
        ->setAttr("no_contraction", rewriter.getUnitAttr());
    return success();
  }
};

constexpr unsigned kBeforeUpstream = 2;

}  // namespace

void addOwnSpirvPatterns(const SPIRVTypeConverter& types, RewritePatternSet& patterns) {
  patterns.add<
      Conversion<func::FuncOp, functionOfSeveralResults>,
      Conversion<func::ReturnOp, returnOfSeveral>, Conversion<func::CallOp, callOfSeveralResults>,
      Conversion<gpu::BarrierOp, barrier>, Conversion<gpu::ShuffleOp, shuffle>,
      Conversion<gpu::SubgroupReduceOp, bitwiseReduction>, Conversion<memref::AtomicRMWOp, atomic>,
      Conversion<memref::GenericAtomicRMWOp, convertCompareAndSwap>,
      Conversion<memref::AllocaOp, table>, Instruction<math::CtPopOp, spirv::BitCountOp>,
      Instruction<math::Exp2Op, spirv::GLExp2Op>, Instruction<math::Log2Op, spirv::GLLog2Op>>(
      types, patterns.getContext(), kBeforeUpstream);
}

void addNoContractionPatterns(const SPIRVTypeConverter& types, RewritePatternSet& patterns) {
  patterns.add<AsWritten<arith::AddFOp, spirv::FAddOp>, AsWritten<arith::SubFOp, spirv::FSubOp>,
               AsWritten<arith::MulFOp, spirv::FMulOp>, AsWritten<arith::DivFOp, spirv::FDivOp>>(
      types, patterns.getContext(), kBeforeUpstream);
}

}  // namespace passmill::compiler::portable
