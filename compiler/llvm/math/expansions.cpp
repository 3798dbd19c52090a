#include "compiler/llvm/math/expansions.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include <cmath>

namespace passmill::compiler::math {
namespace {

using namespace llvm;

std::optional<double> constantOf(Value* value) {
  const APFloat* constant = nullptr;
  if (!PatternMatch::match(value, PatternMatch::m_APFloat(constant))) return std::nullopt;
  return constant->convertToDouble();
}

// An exponent for which multiplications are as good as pow.
std::optional<int> smallExponentOf(const Operation& power) {
  const std::optional<double> exponent = constantOf(power.operand(1));
  if (!exponent || std::trunc(*exponent) != *exponent) return std::nullopt;
  const bool small =
      power.mayApproximate() ? std::abs(*exponent) <= 32 : *exponent >= -1 && *exponent <= 2;
  return small ? std::optional(static_cast<int>(*exponent)) : std::nullopt;
}

// By repeated squaring, unrolled over the bits that the exponent can have.
Term integerPower(const Term& x, const Term& exponent) {
  const Term negative = exponent < 0;
  const Term count = exponent.unless(negative, -exponent);
  const auto* known = dyn_cast<ConstantInt>(count.value());
  std::optional<Term> product;
  Term square = x;
  for (unsigned bit = 0; bit < (known ? known->getValue().getActiveBits() : count.width()); ++bit) {
    if (bit > 0) square = square * square;
    if (known != nullptr && !known->getValue()[bit]) continue;
    const Term factor =
        known != nullptr ? square : square.unless(((count >> bit) & 1).equals(0), 1);
    product = product ? *product * factor : factor;
  }
  if (!product) return x.like(1);
  if (known == nullptr) return product->unless(negative, x.like(1) / *product);
  return cast<ConstantInt>(negative.value())->isOne() ? x.like(1) / *product : *product;
}

Term power(const Operation& operation, const Term& x, const Term& y, const Rules& rules) {
  IRBuilderBase& builder = x.builder();
  builder.setFastMathFlags(operation.flags());
  if (const std::optional<int> exponent = smallExponentOf(operation))
    return integerPower(x, x.with(ConstantInt::getSigned(builder.getInt32Ty(), *exponent)));
  if (constantOf(x.value()) == 2) return y.call(Intrinsic::exp2);
  if (constantOf(y.value()) == 0.5) {
    const Term root = x.call(Intrinsic::sqrt).abs();
    return operation.flags().noInfs() ? root : root.unless(x.isInfinite(), x.infinity());
  }
  const Term magnitude = rules.approximatePower(operation, x, y);
  builder.clearFastMathFlags();
  return withSignOfPower(magnitude, x, y);
}

Term extremum(const Operation& operation, const Term& a, const Term& b) {
  const Intrinsic::ID id = operation.intrinsic();
  const bool least =
      is_contained({Intrinsic::minnum, Intrinsic::minimum, Intrinsic::minimumnum}, id);
  Term result = a.unless(least ? b < a : b > a, b);
  if (!operation.flags().noSignedZeros()) {
    const Term zero = least ? a.bits() | b.bits() : a.bits() & b.bits();
    result = result.unless(a.isZero() & b.isZero(), zero.as(a.type()));
  }
  if (operation.flags().noNaNs()) return result;
  if (id == Intrinsic::minimum || id == Intrinsic::maximum)
    return result.unless(a.isNan() | b.isNan(), a.nan());
  return result.unless(a.isNan(), b).unless(b.isNan(), a);
}

Term reduce(const Operation& operation, const Term& vector) {
  IRBuilderBase& builder = vector.builder();
  builder.setFastMathFlags(operation.flags());
  const Intrinsic::ID id = operation.intrinsic();
  const auto element = [&](uint64_t index) {
    return vector.with(builder.CreateExtractElement(vector.value(), index));
  };
  const unsigned opcode =
      id == Intrinsic::vector_reduce_fminimum || id == Intrinsic::vector_reduce_fmaximum
          ? Instruction::FCmp
          : getArithmeticReductionInstruction(id);
  Term result = element(0);
  for (unsigned i = 1; i < cast<FixedVectorType>(vector.type())->getNumElements(); ++i) {
    const Term next = element(i);
    result = Instruction::isBinaryOp(opcode)
                 ? next.with(builder.CreateNAryOp(opcode, {result.value(), next.value()}))
                 : result.call(getMinMaxReductionIntrinsicOp(id), next);
  }
  return result;
}

// The product of two 16-bit floats is exact as a float, wherever its last bits matter.
Term narrowFma(const Term& a, const Term& b, const Term& c) {
  Type* wide = a.builder().getFloatTy();
  const Term x = a.to(wide);
  const Term y = b.to(wide);
  const Term addend = c.to(wide);
  const Term product = x * y;
  // A product of bfloats can overflow where the sum does not.
  const Term sum = a.type()->isBFloatTy() ? x.call(Intrinsic::fma, y, addend) : product + addend;
  return roundedToOdd(sum, errorOfSum(product, addend, sum)).to(a.type());
}

struct Format {
  explicit Format(const Term& x)
      : fraction_bits(static_cast<int>(APFloat::semanticsPrecision(x.type()->getFltSemantics())) -
                      1),
        bias(APFloat::semanticsMaxExponent(x.type()->getFltSemantics())) {}

  int fraction_bits;
  int bias;
};

Term loadExponent(const Term& x, const Term& exponent) {
  Type* word = x.builder().getInt32Ty();
  if (exponent.width() < 32) return x.call(Intrinsic::ldexp, exponent.to(word));
  if (exponent.width() > 32)
    return x.call(Intrinsic::ldexp, exponent.clamp(INT16_MIN, INT16_MAX).to(word));

  // The fraction times two normal powers of 2. Only the second product rounds.
  const Format format(x);
  const Term parts =
      x.with(x.builder().CreateIntrinsic(Intrinsic::frexp, {x.type(), word}, {x.value()}));
  const Term total = (exponent.clamp(INT16_MIN, INT16_MAX) + parts.field(1))
                         .clamp(-format.bias - format.fraction_bits - 2, format.bias + 2);
  const auto twoTo = [&](const Term& power) {
    return ((power + format.bias).to(x.bits().type()) << format.fraction_bits).as(x.type());
  };
  const Term half = total / 2;
  return (parts.field(0) * twoTo(half) * twoTo(total - half)).unless(x.isZero() | ~x.isFinite(), x);
}

Term fractionAndExponent(const Term& x, Type* integer) {
  const Format format(x);
  const Term magnitude = x.magnitudeBits();
  // A subnormal's bits, converted as an integer, are a normal number with the same fraction.
  const Term subnormal = (magnitude >> format.fraction_bits).equals(0);
  const Term normal = magnitude.unless(subnormal, magnitude.to(x.type()).bits());
  const Term biased = normal >> format.fraction_bits;
  const Term exponent =
      biased.unless(subnormal, biased - (format.bias - 1 + format.fraction_bits)) -
      (format.bias - 1);
  const Term fraction =
      (normal & APInt::getLowBitsSet(x.width(), format.fraction_bits)) | x.like(0.5).bits();
  const Term special = x.isZero() | ~x.isFinite();
  return fraction.as(x.type())
      .withSignOf(x)
      .unless(special, x)
      .paired(exponent.unless(special, 0).to(integer));
}

Term roundHalfAway(const Term& x) {
  const Term whole = x.abs().call(Intrinsic::trunc);
  return (whole + 1).unless(x.abs() - whole < 0.5, whole).withSignOf(x).unless(~x.isFinite(), x);
}

Value* relax(IRBuilderBase& builder, const ConstrainedFPIntrinsic& call) {
  const SmallVector<Value*> operands(
      make_range(call.arg_begin(), call.arg_begin() + call.getNonMetadataArgCount()));
  if (const auto* comparison = dyn_cast<ConstrainedFPCmpIntrinsic>(&call))
    return builder.CreateFCmp(comparison->getPredicate(), operands[0], operands[1]);
  const auto instruction = [&](unsigned opcode) {
    return Instruction::isCast(opcode)
               ? builder.CreateCast(static_cast<Instruction::CastOps>(opcode), operands[0],
                                    call.getType())
               : builder.CreateNAryOp(opcode, operands);
  };
  switch (call.getIntrinsicID()) {
#define CMP_INSTRUCTION(...)
#define INSTRUCTION(PLAIN, OPERANDS, ROUNDS, CONSTRAINED) \
  case Intrinsic::CONSTRAINED:                            \
    return instruction(Instruction::PLAIN);
#define FUNCTION(PLAIN, OPERANDS, ROUNDS, CONSTRAINED) \
  case Intrinsic::CONSTRAINED:                         \
    return builder.CreateIntrinsic(call.getType(), Intrinsic::PLAIN, operands);
#include <llvm/IR/ConstrainedOps.def>
    default:
      llvm_unreachable("every constrained intrinsic is in the list");
  }
}

}  // namespace

bool isSimplePower(const Operation& operation) {
  return smallExponentOf(operation) || constantOf(operation.operand(0)) == 2 ||
         constantOf(operation.operand(1)) == 0.5;
}

RoundingMode roundingOf(const Operation& operation) {
  for (const Value* operand : operation.operands()) {
    const auto* wrapped = dyn_cast<MetadataAsValue>(operand);
    const auto* text = wrapped != nullptr ? dyn_cast<MDString>(wrapped->getMetadata()) : nullptr;
    const auto mode = text != nullptr ? convertStrToRoundingMode(text->getString()) : std::nullopt;
    if (mode && mode != RoundingMode::Dynamic) return *mode;
  }
  return RoundingMode::NearestTiesToEven;
}

bool canRelax(const ConstrainedFPIntrinsic& call) {
  return call.getIntrinsicID() == Intrinsic::experimental_constrained_fptrunc ||
         is_contained({RoundingMode::Dynamic, RoundingMode::NearestTiesToEven},
                      call.getRoundingMode().value_or(RoundingMode::Dynamic));
}

Term guardedPower(const Operation& operation, const Term& x, const Term& y,
                  Term (*hardware)(const Term& x, const Term& y)) {
  IRBuilderBase& builder = x.builder();
  // The logarithm of 0 is infinite, whatever the flags say of the power.
  builder.clearFastMathFlags();
  builder.getFastMathFlags().setApproxFunc();
  const Term power = hardware(x.abs(), y);
  const bool finite = operation.flags().noInfs() && operation.flags().noNaNs();
  return power.unless(finite ? y.equals(0) : y.equals(0) | x.abs().equals(1), 1);
}

Term withSignOfPower(const Term& magnitude, const Term& x, const Term& y) {
  const auto isWhole = [](const Term& number) {
    return number.call(Intrinsic::trunc).equals(number);
  };
  const Term whole = isWhole(y);
  return magnitude.unless(x.hasSign() & whole & ~isWhole(y * 0.5), -magnitude)
      .unless((x < 0) & x.isFinite() & ~whole, x.nan());
}

Term errorOfSum(const Term& a, const Term& b, const Term& sum) {
  const Term of_b = sum - a;
  return (a - (sum - of_b)) + (b - of_b);
}

Term roundedToOdd(const Term& rounded, const Term& error) {
  const Term bits = rounded.bits();
  const Term toward_zero = bits.unless((bits ^ error.bits()) < 0, bits - 1);
  return (toward_zero | 1)
      .as(rounded.type())
      .unless(error.isZero() | ~error.isFinite() | rounded.isZero(), rounded);
}

Term expand(IRBuilderBase& builder, const Operation& operation, const Rules& rules) {
  if (const std::optional<Term> expanded = expandConversion(builder, operation)) return *expanded;
  if (const std::optional<Term> expanded = expandInteger(builder, operation)) return *expanded;
  const Term x = operation.operand(builder, 0);
  if (const auto* strict = dyn_cast<ConstrainedFPIntrinsic>(&operation.instruction())) {
    builder.setFastMathFlags(operation.flags());
    return x.with(relax(builder, *strict));
  }
  if (x.type()->isVectorTy()) return reduce(operation, x);

  switch (operation.intrinsic()) {
    case Intrinsic::sincos: {
      builder.setFastMathFlags(operation.flags());
      const Term sine = x.call(Intrinsic::sin);
      return sine.paired(x.call(Intrinsic::cos));
    }
    case Intrinsic::modf: {
      const Term whole = x.call(Intrinsic::trunc);
      return (x - whole).unless(x.isInfinite(), 0).withSignOf(x).paired(whole);
    }
    case Intrinsic::pow:
      return power(operation, x, operation.operand(builder, 1), rules);
    case Intrinsic::powi:
      // With a variable exponent, squares that are not used may overflow.
      if (isa<Constant>(operation.operand(1))) builder.setFastMathFlags(operation.flags());
      return integerPower(x, operation.operand(builder, 1));
    case Intrinsic::ldexp:
      return loadExponent(x, operation.operand(builder, 1));
    case Intrinsic::frexp:
      return fractionAndExponent(x, operation.resultType()->getStructElementType(1));
    case Intrinsic::fma:
      return narrowFma(x, operation.operand(builder, 1), operation.operand(builder, 2));
    case Intrinsic::round:
      return roundHalfAway(x);
    case Intrinsic::canonicalize:
      return x * 1;
    case Intrinsic::copysign: {
      const Term sign = operation.operand(builder, 1).bits() & APInt::getSignMask(x.width());
      return (x.magnitudeBits() | sign).as(x.type());
    }
    default:
      return extremum(operation, x, operation.operand(builder, 1));
  }
}

}  // namespace passmill::compiler::math
