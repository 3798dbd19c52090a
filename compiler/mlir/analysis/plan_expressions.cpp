#include "compiler/mlir/analysis/plan_expressions.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Index/IR/IndexOps.h>

namespace passmill::compiler::portable {
namespace {

// No buffer has more elements than an address space has bytes.
constexpr int64_t kMaxElements = int64_t{1} << 57;
constexpr size_t kShortExpression = 2048;

Term ceilDivideUnsigned(const Term& a, const Term& b) {
  if (a.low >= 0 && b.low >= 0) return divide("ceildiv", a, b);
  return add(divideUnsigned(a, b), isNonZero(remUnsigned(a, b)));
}

Term extremeUnsigned(const Term& a, const Term& b, bool least) {
  if (a.low >= 0 && b.low >= 0) return least ? min(a, b) : max(a, b);
  if (!least) return select(isBelowUnsigned(a, b), b, a);
  const Term chosen = select(isBelowUnsigned(a, b), a, b);
  return a.low < 0 && b.low < 0 ? chosen : chosen.within(0, a.low >= 0 ? a.high : b.high);
}

// It starts where its source's memory does.
bool isFlatView(Operation* op) {
  auto view = dyn_cast<memref::ReinterpretCastOp>(op);
  return view && view.getType().getRank() == 1 && view.getType().getLayout().isIdentity();
}

// After the base and the offset come the sizes, and then the strides.
Unknown unknownAt(memref::ExtractStridedMetadataOp layout, unsigned result) {
  const auto rank = static_cast<unsigned>(layout.getSizes().size());
  if (result < 2) return {Unknown::Kind::kOffset, 0};
  return {result - 2 < rank ? Unknown::Kind::kSize : Unknown::Kind::kStride, (result - 2) % rank};
}

}  // namespace

std::string PlanExpressions::ofArgument(Value value) {
  if (FloatAttr number; matchPattern(value, m_Constant(&number)))
    return llvm::formatv("{0:e17}", number.getValueAsDouble());
  if (APInt integer; bitsOf(value.getType()) == 0 && value.getType().isInteger() &&
                     matchPattern(value, m_ConstantInt(&integer))) {
    return llvm::toString(integer, 10, /*Signed=*/true);
  }
  if (bitsOf(value.getType()) == 0) return bits(value).text;
  return (value.getType().isInteger(1) ? unsignedValue(value) : signedValue(value)).text;
}

bool PlanExpressions::canState(Value value) {
  const std::string text = signedValue(value).text;
  return !text.empty() && text.size() <= kShortExpression;
}

Term PlanExpressions::ofSize(Value value) {
  // With a dividend of 2^63 or more, such a size could not be launched or allocated.
  Operation* op = value.getDefiningOp();
  const bool up = isa_and_present<arith::CeilDivUIOp, index::CeilDivUOp>(op);
  if ((up || isa_and_present<arith::DivUIOp, index::DivUOp>(op)) && bitsOf(value.getType()) == 64) {
    const Term divisor = bits(op->getOperand(1));
    if (divisor.low > 0 && divisor.high <= INT32_MAX)
      return divide(up ? "ceildiv" : "div", bits(op->getOperand(0)), divisor);
  }
  // A constant that is too large for the target's index must stay so, to be refused.
  const std::optional<int64_t> constant = getConstantIntValue(value);
  return constant ? Term::constant(*constant) : signedValue(value);
}

Term PlanExpressions::of(Value buffer, Unknown unknown) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>()) buffer = cast.getSource();
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!type || !type.isStrided()) return {};
  const bool size = unknown.kind == Unknown::Kind::kSize;
  const auto [strides, offset] = type.getStridesAndOffset();
  int64_t known = offset;
  if (unknown.kind != Unknown::Kind::kOffset) {
    if (unknown.dimension >= type.getRank()) return {};
    known = (size ? type.getShape() : ArrayRef(strides))[unknown.dimension];
  }
  if (!ShapedType::isDynamic(known)) return Term::constant(known);
  if (const auto argument = dyn_cast<BlockArgument>(buffer)) {
    constexpr std::array kFormats = {"dim(arg{0},{1})", "stride(arg{0},{1})", "offset(arg{0})"};
    const int64_t most = std::min(kMaxElements, llvm::maxIntN(index_bits_));
    return {.text = llvm::formatv(false, kFormats.at(static_cast<size_t>(unknown.kind)),
                                  argument.getArgNumber(), unknown.dimension),
            .low = size ? 0 : -most,
            .high = most};
  }
  if (!size) return {};
  const unsigned index = type.getDynamicDimIndex(unknown.dimension);
  if (auto view = buffer.getDefiningOp<memref::ReinterpretCastOp>())
    return ofSize(view.getSizes()[index]).within(0, kMaxElements);
  if (auto view = buffer.getDefiningOp<memref::SubViewOp>())
    return signedValue(view.getSizes()[index]).within(0, kMaxElements);
  if (auto allocation = buffer.getDefiningOp<memref::AllocOp>())
    return ofSize(allocation.getDynamicSizes()[index]).within(0, kMaxElements);
  auto allocation = buffer.getDefiningOp<gpu::AllocOp>();
  return allocation ? ofSize(allocation.getDynamicSizes()[index]).within(0, kMaxElements) : Term();
}

// 0 for what a host cannot compute with.
unsigned PlanExpressions::bitsOf(Type type) const {
  if (type.isIndex()) return index_bits_;
  return type.isInteger() && type.getIntOrFloatBitWidth() <= 64 ? type.getIntOrFloatBitWidth() : 0;
}

Term PlanExpressions::bits(Value value) {
  if (const auto known = terms_.find(value); known != terms_.end()) return known->second;
  Term term = compute(value);
  return terms_[value] = std::move(term);
}

Term PlanExpressions::signedValue(Value value) {
  const unsigned width = bitsOf(value.getType());
  return width == 0 ? Term() : asSigned(bits(value), width);
}

Term PlanExpressions::unsignedValue(Value value) {
  const unsigned width = bitsOf(value.getType());
  return width == 0 ? Term() : asUnsigned(bits(value), width);
}

Term PlanExpressions::compute(Value value) {
  const unsigned width = bitsOf(value.getType());
  if (const auto argument = dyn_cast<BlockArgument>(value)) {
    const Term term = {.text = "arg" + std::to_string(argument.getArgNumber())};
    if (width <= 1) return width == 1 ? term.within(0, 1) : term;
    return term.within(llvm::minIntN(width), llvm::maxIntN(width));
  }
  Operation* op = value.getDefiningOp();
  if (isa<memref::CastOp>(op) || isFlatView(op)) return bits(op->getOperand(0));
  if (width == 0) return {};
  if (auto layout = dyn_cast<memref::ExtractStridedMetadataOp>(op))
    return of(layout.getSource(), unknownAt(layout, cast<OpResult>(value).getResultNumber()));
  if (APInt integer; matchPattern(value, m_ConstantInt(&integer)))
    return Term::constant(integer.getSExtValue());
  if (auto size = dyn_cast<memref::DimOp>(op); size && size.getConstantIndex()) {
    return of(size.getSource(),
              {Unknown::Kind::kSize, static_cast<unsigned>(size.getConstantIndex().value_or(0))});
  }
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op)) {
    const AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    Term all = of(map.getResult(0), map, op->getOperands());
    for (const AffineExpr result : map.getResults().drop_front()) {
      all = (isa<affine::AffineMinOp>(op) ? min : max)(
          asSigned(all, width), asSigned(of(result, map, op->getOperands()), width));
    }
    return all;
  }
  if (isa<arith::IndexCastOp, arith::ExtSIOp, index::CastSOp, arith::IndexCastUIOp, arith::ExtUIOp,
          index::CastUOp, arith::TruncIOp>(op)) {
    const Value source = op->getOperand(0);
    if (bitsOf(source.getType()) >= width) return bits(source);
    return isa<arith::IndexCastOp, arith::ExtSIOp, index::CastSOp>(op) ? signedValue(source)
                                                                       : unsignedValue(source);
  }
  if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    return select(unsignedValue(choice.getCondition()), bits(choice.getTrueValue()),
                  bits(choice.getFalseValue()));
  }
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) return compare(comparison);
  return op->getNumOperands() == 2 && op->getNumResults() == 1 ? computeSigned(op) : Term();
}

Term PlanExpressions::computeSigned(Operation* op) {
  const Value left = op->getOperand(0);
  const Value right = op->getOperand(1);
  if (isa<arith::AddIOp, index::AddOp>(op)) return add(bits(left), bits(right));
  if (isa<arith::SubIOp, index::SubOp>(op)) {
    // A loop's span, which tripCountOf keeps from being negative. Only of i64 may it be 2^63.
    auto end = left.getDefiningOp<arith::MaxSIOp>();
    if (!end || !llvm::is_contained(end->getOperands(), right) || left.getType().isInteger(64))
      return sub(bits(left), bits(right));
    return sub(signedValue(left), signedValue(right)).within(0, INT64_MAX);
  }
  const Term a = signedValue(left);
  const Term b = signedValue(right);
  if (isa<arith::MulIOp, index::MulOp>(op)) {
    auto flagged = dyn_cast<arith::MulIOp>(op);
    if (!flagged || !flagged.hasNoSignedWrap()) return mul(a, b);
    const unsigned width = bitsOf(left.getType());
    return mul(a, b, /*may_wrap=*/false).within(llvm::minIntN(width), llvm::maxIntN(width));
  }
  if (isa<arith::DivSIOp, index::DivSOp>(op)) return divide("div", a, b);
  if (isa<arith::CeilDivSIOp, index::CeilDivSOp>(op)) return divide("ceildiv", a, b);
  if (isa<arith::FloorDivSIOp, index::FloorDivSOp>(op)) return divide("floordiv", a, b);
  if (isa<arith::RemSIOp, index::RemSOp>(op)) return rem(a, b);
  if (isa<arith::MinSIOp, index::MinSOp>(op)) return min(a, b);
  if (isa<arith::MaxSIOp, index::MaxSOp>(op)) return max(a, b);
  return computeUnsigned(op);
}

Term PlanExpressions::computeUnsigned(Operation* op) {
  const Term a = unsignedValue(op->getOperand(0));
  const Term b = unsignedValue(op->getOperand(1));
  if (isa<arith::DivUIOp, index::DivUOp>(op)) return divideUnsigned(a, b);
  if (isa<arith::CeilDivUIOp, index::CeilDivUOp>(op)) return ceilDivideUnsigned(a, b);
  if (isa<arith::RemUIOp, index::RemUOp>(op)) return remUnsigned(a, b);
  if (isa<arith::MinUIOp, index::MinUOp>(op)) return extremeUnsigned(a, b, /*least=*/true);
  if (isa<arith::MaxUIOp, index::MaxUOp>(op)) return extremeUnsigned(a, b, /*least=*/false);
  return computeBitwise(op);
}

// Those that are arithmetic: shifts by a constant, masks of the low bits, and logic on conditions.
Term PlanExpressions::computeBitwise(Operation* op) {
  const Value left = op->getOperand(0);
  const Term b = unsignedValue(op->getOperand(1));
  if (left.getType().isInteger(1)) {
    if (isa<arith::AndIOp>(op)) return min(unsignedValue(left), b);
    if (isa<arith::OrIOp>(op)) return max(unsignedValue(left), b);
    if (isa<arith::XOrIOp>(op)) return add(unsignedValue(left), b);
  }
  if (b.low != b.high || b.low < 0) return {};
  if (isa<arith::AndIOp, index::AndOp>(op) && llvm::isMask_64(b.low))
    return asUnsigned(bits(left), llvm::popcount(static_cast<uint64_t>(b.low)));
  if (b.low > 63) return {};

  const Term power = Term::constant(static_cast<int64_t>(uint64_t{1} << b.low));
  if (isa<arith::ShLIOp, index::ShlOp>(op)) return mul(signedValue(left), power);
  if (isa<arith::ShRUIOp, index::ShrUOp>(op)) return divideUnsigned(unsignedValue(left), power);
  if (!isa<arith::ShRSIOp, index::ShrSOp>(op)) return {};
  // The grammar has no 2^63, so that shift takes two steps.
  const Term first = Term::constant(int64_t{1} << std::min<int64_t>(b.low, 62));
  return divide("floordiv", divide("floordiv", signedValue(left), first),
                Term::constant(b.low == 63 ? 2 : 1));
}

Term PlanExpressions::compare(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  const arith::CmpIPredicate predicate = op.getPredicate();
  const bool by_sign = !llvm::is_contained({ult, ule, ugt, uge}, predicate);
  Term a = by_sign ? signedValue(op.getLhs()) : unsignedValue(op.getLhs());
  Term b = by_sign ? signedValue(op.getRhs()) : unsignedValue(op.getRhs());
  if (llvm::is_contained({sgt, sle, ugt, ule}, predicate)) std::swap(a, b);
  const Term strict = predicate == eq || predicate == ne
                          ? isNonZero(sub(a, b))
                          : (by_sign ? isBelow : isBelowUnsigned)(a, b);
  return llvm::is_contained({eq, sle, sge, ule, uge}, predicate) ? negation(strict) : strict;
}

Term PlanExpressions::of(AffineExpr expression, AffineMap map, ValueRange operands) {
  if (const auto constant = dyn_cast<AffineConstantExpr>(expression))
    return Term::constant(constant.getValue());
  if (const auto dimension = dyn_cast<AffineDimExpr>(expression))
    return bits(operands[dimension.getPosition()]);
  if (const auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return bits(operands[map.getNumDims() + symbol.getPosition()]);
  const auto binary = cast<AffineBinaryOpExpr>(expression);
  const Term left = of(binary.getLHS(), map, operands);
  const Term right = of(binary.getRHS(), map, operands);
  if (expression.getKind() == AffineExprKind::Add) return add(left, right);
  const Term a = asSigned(left, index_bits_);
  const Term b = asSigned(right, index_bits_);
  if (expression.getKind() == AffineExprKind::Mul) return mul(a, b);
  if (expression.getKind() == AffineExprKind::Mod) return mod(a, b);
  return divide(expression.getKind() == AffineExprKind::FloorDiv ? "floordiv" : "ceildiv", a, b);
}

}  // namespace passmill::compiler::portable
