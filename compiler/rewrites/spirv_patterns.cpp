#include "compiler/rewrites/spirv_patterns.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h>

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

}  // namespace

void addOwnSpirvPatterns(const SPIRVTypeConverter& types, RewritePatternSet& patterns) {
  patterns.add<Conversion<func::FuncOp, functionOfSeveralResults>,
               Conversion<func::ReturnOp, returnOfSeveral>,
               Conversion<func::CallOp, callOfSeveralResults>, Conversion<gpu::BarrierOp, barrier>,
               Conversion<gpu::ShuffleOp, shuffle>>(types, patterns.getContext(), /*benefit=*/2);
}

}  // namespace passmill::compiler::portable
