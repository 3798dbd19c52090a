#include "compiler/mlir/lowering/llvm_arithmetic.h"

#include <mlir/Conversion/ArithCommon/AttrToLLVMConverter.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/Index/IR/IndexOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "compiler/mlir/rewrites/numbers/float_classes.h"
#include "compiler/mlir/rewrites/numbers/powers.h"
#include "compiler/mlir/rewrites/numbers/small_floats.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"

namespace passmill::compiler::portable {
namespace {

using Values = SmallVector<Value>;

LLVM::FastmathFlagsAttr flagsOf(Operation* op) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  if (flagged && flagged.getFastMathFlagsAttr())
    return arith::convertArithFastMathAttrToLLVM(flagged.getFastMathFlagsAttr());
  if (auto own = op->getAttrOfType<LLVM::FastmathFlagsAttr>("fastmathFlags")) return own;
  return LLVM::FastmathFlagsAttr::get(op->getContext(), LLVM::FastmathFlags::none);
}

Value callIntrinsic(Builder& builder, Operation* op, StringRef name, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(builder, op->getResultTypes(),
                                       builder.getStringAttr("llvm." + name), operands, flagsOf(op))
      .getResult(0);
}

bool hasElements(Operation* op, function_ref<bool(Type)> wanted) {
  const auto has = [&](Type type) { return wanted(getElementTypeOrSelf(type)); };
  return llvm::any_of(op->getOperandTypes(), has) || llvm::any_of(op->getResultTypes(), has);
}

// Makes its results from the same operation on wider operands.
Values inTypeOf(Builder& builder, Operation* op, Type wide, function_ref<bool(Type)> narrow) {
  const auto convert = [&](Value value, Type type) -> Value {
    if (wide.isInteger()) return arith::IndexCastOp::create(builder, type, value);
    if (type == wide) return arith::ExtFOp::create(builder, type, value);
    return arith::TruncFOp::create(builder, type, value);
  };
  const Values operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return narrow(operand.getType()) ? convert(operand, wide) : operand;
  });
  const SmallVector<Type> types = llvm::map_to_vector(
      op->getResultTypes(), [&](Type type) { return narrow(type) ? wide : type; });
  Operation* copy = builder.OpBuilder::create(op->getLoc(), op->getName().getIdentifier(), operands,
                                              types, op->getAttrs());
  Values results;
  for (const auto [result, type] : llvm::zip(copy->getResults(), op->getResultTypes()))
    results.push_back(narrow(type) ? convert(result, type) : Value(result));
  return results;
}

// Upstream's conversion for at least one vendor has no pattern for these, or a wrong one.
bool needsOwnLowering(Operation* op) {
  return isa<math::AbsIOp, math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp,
             math::IPowIOp, math::FPowIOp, math::ClampFOp, math::TruncOp, math::FmaOp,
             vector::FMAOp, math::IsNaNOp, math::IsInfOp, math::IsFiniteOp, math::IsNormalOp>(op);
}

Value ownLowering(Builder& builder, Operation* op) {
  const Value x = op->getOperand(0);
  const auto intrinsic = [&](StringRef name) {
    return callIntrinsic(builder, op, name, op->getOperands());
  };
  const auto neverPoison = [&](StringRef name) {
    return callIntrinsic(builder, op, name,
                         {x, LLVM::ConstantOp::create(builder, builder.getBoolAttr(false))});
  };
  const auto isOfClass = [&](llvm::FPClassTest classes) -> Value {
    return LLVM::IsFPClass::create(builder, op->getResult(0).getType(), x, classes);
  };
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case([&](math::AbsIOp) { return neverPoison("abs"); })
      .Case([&](math::CountLeadingZerosOp) { return neverPoison("ctlz"); })
      .Case([&](math::CountTrailingZerosOp) { return neverPoison("cttz"); })
      .Case([&](math::CtPopOp) { return intrinsic("ctpop"); })
      .Case([&](math::FPowIOp) { return intrinsic("powi"); })
      .Case([&](math::TruncOp) { return intrinsic("trunc"); })
      .Case<math::FmaOp, vector::FMAOp>([&](auto) { return intrinsic("fma"); })
      .Case([&](math::IsNaNOp) { return isOfClass(llvm::fcNan); })
      .Case([&](math::IsInfOp) { return isOfClass(llvm::fcInf); })
      .Case([&](math::IsFiniteOp) { return isOfClass(llvm::fcFinite); })
      .Case([&](math::IsNormalOp) { return isOfClass(llvm::fcNormal); })
      .Case([&](math::IPowIOp power) -> Value {
        return integerPower({Number(builder, x), Number(builder, power.getRhs())});
      })
      .Case([&](math::ClampFOp clamp) {
        const Value low =
            arith::MinimumFOp::create(builder, x, clamp.getMax(), clamp.getFastmath());
        return arith::MaximumFOp::create(builder, low, clamp.getMin(), clamp.getFastmath());
      });
}

bool isComputation(Operation* op) {
  return (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
          isa<vector::FMAOp>(op)) &&
         !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op);
}

bool hasFlag(Operation* op, LLVM::FastmathFlags flag) {
  return LLVM::bitEnumContainsAll(flagsOf(op).getValue(), flag);
}

// The libraries have no functions of bf16, and some of those for f16 are too coarse.
bool needsF32(Operation* op, const MathLibraryFlaws& flaws) {
  if (!isa<math::MathDialect>(op->getDialect()) && !isa<arith::RemFOp>(op)) return false;
  if (hasElements(op, llvm::IsaPred<BFloat16Type>)) return true;
  return llvm::is_contained(flaws.coarse_in_f16, op->getName().getStringRef()) &&
         hasElements(op, llvm::IsaPred<Float16Type>) && !hasFlag(op, LLVM::FastmathFlags::afn);
}

// For an operation that cannot stay, once it is scalar or an fma of one row.
Values rewrittenScalar(Builder& builder, Operation* op) {
  if (hasElements(op, isSmallFloat)) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op)) return {convertSmallFloat(builder, op)};
    if (isa<math::IsNormalOp>(op)) return {isNormal({builder, op->getOperand(0)})};
    // An f32 has over twice their digits, so rounding twice does no harm.
    return inTypeOf(builder, op, builder.getF32Type(), isSmallFloat);
  }
  if (hasElements(op, llvm::IsaPred<IndexType>))
    return inTypeOf(builder, op, builder.getI64Type(), llvm::IsaPred<IndexType>);
  if (auto both = dyn_cast<math::SincosOp>(op)) {
    return {math::SinOp::create(builder, both.getOperand(), both.getFastmath()),
            math::CosOp::create(builder, both.getOperand(), both.getFastmath())};
  }
  if (needsOwnLowering(op)) return {ownLowering(builder, op)};
  return inTypeOf(builder, op, builder.getF32Type(), llvm::IsaPred<BFloat16Type, Float16Type>);
}

Value reducedInOrder(Builder& builder, vector::ReductionOp reduction) {
  Value result = reduction.getAcc();
  const VectorType type = reduction.getSourceVectorType();
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    const Value element = vector::ExtractOp::create(builder, reduction.getVector(),
                                                    SmallVector<int64_t>(type.getRank(), i));
    result = result ? vector::makeArithReduction(builder, reduction.getLoc(), reduction.getKind(),
                                                 element, result)
                    : element;
  }
  return result;
}

// What replaces the results. Nothing if the operation can stay.
Values rewritten(Builder& builder, Operation* op, const MathLibraryFlaws& flaws) {
  // Upstream's overflow at the ends of the range.
  if (isa<index::CeilDivSOp>(op)) return {arith::CeilDivSIOp::create(builder, op->getOperands())};
  if (isa<index::FloorDivSOp>(op)) return {arith::FloorDivSIOp::create(builder, op->getOperands())};
  // Upstream forbids these, since LLVM alone cannot compile them.
  if (isa<LLVM::FRemOp>(op)) return {arith::RemFOp::create(builder, op->getOperands())};
  if (isa<LLVM::CopySignOp, LLVM::CosOp, LLVM::ExpOp, LLVM::Exp2Op, LLVM::FAbsOp, LLVM::FCeilOp,
          LLVM::FFloorOp, LLVM::LogOp, LLVM::Log10Op, LLVM::Log2Op, LLVM::PowOp, LLVM::RoundEvenOp,
          LLVM::RoundOp, LLVM::SinOp, LLVM::SincosOp, LLVM::SqrtOp>(op)) {
    return {callIntrinsic(builder, op, op->getName().getStringRef().rsplit('.').second,
                          op->getOperands())};
  }
  if (isa<vector::ReductionOp>(op) && hasElements(op, isSmallFloat))
    return {reducedInOrder(builder, cast<vector::ReductionOp>(op))};
  if (!isComputation(op)) return {};

  const auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
  // Upstream unrolls only the plainest operations of several dimensions.
  if (vector && vector.getRank() != 1 &&
      (isa<math::MathDialect>(op->getDialect()) ||
       isa<vector::FMAOp, arith::RemFOp, arith::TruncFOp, arith::AddUIExtendedOp,
           arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))) {
    return byElement(builder, op);
  }
  const bool small = hasElements(op, isSmallFloat);
  if (flaws.fast_power_needs_positive_base && !small && isa<math::PowFOp>(op) &&
      hasFlag(op, LLVM::FastmathFlags::afn))
    return {callIntrinsic(builder, op, "pow", op->getOperands())};
  if (!small && !needsOwnLowering(op) && !needsF32(op, flaws) && !isa<math::SincosOp>(op) &&
      !(isa<arith::AddUIExtendedOp>(op) && hasElements(op, llvm::IsaPred<IndexType>))) {
    return {};
  }
  // The GPUs have an fma of pairs.
  const bool whole = !vector || (isa<math::FmaOp, vector::FMAOp>(op) && !small);
  return whole ? rewrittenScalar(builder, op) : byElement(builder, op);
}

// These have their operand's sign, also where that is -0.
void keepZeros(Operation* op) {
  if (!isa<math::ExpM1Op, math::Log1pOp>(op) || hasFlag(op, LLVM::FastmathFlags::nsz)) return;
  Builder builder(op->getLoc(), op->getContext());
  builder.setInsertionPointAfter(op);
  Value result = op->getResult(0);
  auto with_sign = math::CopySignOp::create(builder, result, op->getOperand(0));
  result.replaceAllUsesExcept(with_sign, with_sign);
}

// Not the pass arith-expand, which would also expand maximumf and lose the order of the zeros.
template <class... Ops>
void expand(gpu::GPUModuleOp kernels, void (&populate)(RewritePatternSet&)) {
  SmallVector<Operation*> found;
  kernels.walk([&](Operation* op) {
    if (isa<Ops...>(op)) found.push_back(op);
  });
  if (found.empty()) return;
  RewritePatternSet patterns(kernels.getContext());
  populate(patterns);
  (void)applyOpPatternsGreedily(
      found, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingOps));
}

}  // namespace

void prepareArithmeticForLlvm(gpu::GPUModuleOp kernels, const MathLibraryFlaws& flaws) {
  if (flaws.loses_negative_zero) kernels.walk(keepZeros);
  expand<arith::ScalingExtFOp, arith::ScalingTruncFOp>(
      kernels, arith::populateExpandScalingExtTruncPatterns);
  // What a rewrite makes may need one of its own.
  for (bool changed = true; std::exchange(changed, false);) {
    kernels.walk([&](Operation* op) {
      Builder builder(op->getLoc(), op);
      const Values results = rewritten(builder, op, flaws);
      if (results.empty()) return;
      op->replaceAllUsesWith(results);
      op->erase();
      changed = true;
    });
  }
  expand<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(
      kernels, arith::populateCeilFloorDivExpandOpsPatterns);
}

}  // namespace passmill::compiler::portable
