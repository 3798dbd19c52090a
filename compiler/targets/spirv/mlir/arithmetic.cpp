// A rule replaces one operation on scalars. What it builds goes through the rules again, so a rule
// may use any operation that is nearer to SPIR-V than its own.
#include "compiler/targets/spirv/mlir/arithmetic.h"

#include <mlir/Dialect/Index/IR/IndexDialect.h>
#include <mlir/Dialect/Index/IR/IndexOps.h>
#include <mlir/IR/Iterators.h>

#include "compiler/mlir/rewrites/numbers/float_classes.h"
#include "compiler/mlir/rewrites/numbers/powers.h"
#include "compiler/mlir/rewrites/numbers/small_floats.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/elementary_functions.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"
#include "compiler/targets/spirv/mlir/exact_floats.h"

namespace passmill::compiler::portable {
namespace {

// From the operands to the results. Null for an operation that can stay.
using Rule = std::function<Numbers(const Numbers&)>;

template <class Function>
Rule giving(Function function) {
  return [function](const Numbers& operands) { return Numbers{function(operands)}; };
}

template <class Op>
Rule sameAs() {
  return giving([](const Numbers& x) { return x[0].apply<Op>(Value(x[1])); });
}

Type operandType(Operation* op) { return getElementTypeOrSelf(op->getOperand(0)); }
Type resultType(Operation* op) { return getElementTypeOrSelf(op->getResult(0)); }

bool hasFlags(Operation* op, arith::FastMathFlags flags) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  const arith::FastMathFlagsAttr given = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  return given && arith::bitEnumContainsAll(given.getValue(), flags);
}

bool readsSigned(Operation* op) {
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return stringifyEnum(comparison.getPredicate()).starts_with("s");
  if (auto comparison = dyn_cast<index::CmpOp>(op))
    return stringifyEnum(comparison.getPred()).starts_with("s");
  return isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
             arith::ShRSIOp, arith::MinSIOp, arith::MaxSIOp, arith::SIToFPOp, arith::IndexCastOp,
             arith::MulSIExtendedOp, math::AbsIOp, math::IPowIOp, math::FPowIOp, index::DivSOp,
             index::RemSOp, index::CeilDivSOp, index::FloorDivSOp, index::ShrSOp, index::MinSOp,
             index::MaxSOp, index::CastSOp>(op);
}

// The same operation, with each operand and result of the type `narrow` widened.
Rule inWiderType(Operation* op, Type narrow) {
  return [op, narrow](const Numbers& operands) {
    Builder& builder = operands[0].builder();
    const bool floating = isa<FloatType>(narrow);
    const Type wide = floating ? Type(builder.getF32Type()) : workingType(narrow);
    SmallVector<Value> widened;
    for (const Number& x : operands) {
      if (x.type() != narrow) {
        widened.push_back(x);
      } else {
        widened.push_back(floating ? x.to<arith::ExtFOp>(wide)
                                   : x.resized(wide.getIntOrFloatBitWidth(), readsSigned(op)));
      }
    }
    Operation* copy = builder.clone(*op);
    copy->setOperands(widened);

    // They were promises about the narrow type.
    if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(copy)) {
      copy->setAttr(flagged.getIntegerOverflowAttrName(),
                    arith::IntegerOverflowFlagsAttr::get(builder.getContext(), {}));
    }
    Numbers results = {Number(builder, copy->getResult(0))};
    if (results[0].type() != narrow || isa<arith::CmpIOp>(op)) return results;
    copy->getResult(0).setType(wide);
    return Numbers{floating ? results[0].to<arith::TruncFOp>(narrow)
                            : results[0].to<arith::TruncIOp>(narrow)};
  };
}

// OpSRem and OpSMod are undefined for negative operands.
Number signedRemainder(const Numbers& x) {
  const Number rest = magnitude(x[0]) % magnitude(x[1]);
  return select(x[0] < 0, -rest, rest);
}

// Vulkan counts bits in words of 32 only.
template <class Count>
Number countInWords(const Numbers& operands) {
  const Number& x = operands[0];
  if (x.type().isIndex()) {
    const Number word = x.to<arith::IndexCastUIOp>(x.builder().getI32Type());
    return word.apply<Count>().template to<arith::IndexCastUIOp>(x.type());
  }
  constexpr bool kLeading = std::is_same_v<Count, math::CountLeadingZerosOp>;
  Number count = x.resized(32).apply<Count>();
  if (x.width() > 32) {
    const Number high = (x >> 32).resized(32).apply<Count>();
    count = kLeading ? select(equal(high, 32), high + count, high) : high + count;
  }
  return (kLeading ? count - (-x.width() % 32) : count).resized(x.width());
}

template <class Multiply>
Numbers extendedProduct(const Numbers& x) {
  constexpr bool kSigned = std::is_same_v<Multiply, arith::MulSIExtendedOp>;
  Builder& builder = x[0].builder();
  const unsigned width = x[0].width();
  const unsigned wide = workingType(x[0].type()).getIntOrFloatBitWidth();
  auto product =
      Multiply::create(builder, x[0].resized(wide, kSigned), x[1].resized(wide, kSigned));
  const Number low(builder, product.getLow());
  const Number high = (low >> width) | (Number(builder, product.getHigh()) << (wide - width));
  return {low.resized(width), high.resized(width)};
}

Rule integerRule(Operation* op) {
  const Type type = operandType(op);
  const bool word = type.isInteger(32);
  const bool whole_words = word || type.isIndex() || type.isInteger(64);
  const auto unless = [](bool native, const Rule& rule) { return native ? Rule() : rule; };
  return llvm::TypeSwitch<Operation*, Rule>(op)
      .Case([](arith::RemSIOp) { return giving(signedRemainder); })
      .Case([](index::RemSOp) { return giving(signedRemainder); })
      .Case([](index::FloorDivSOp) { return sameAs<arith::FloorDivSIOp>(); })
      .Case([](index::CeilDivSOp) { return sameAs<arith::CeilDivSIOp>(); })
      .Case([](index::CeilDivUOp) { return sameAs<arith::CeilDivUIOp>(); })
      .Case([](index::CastSOp cast) {
        return giving(
            [to = cast.getType()](const Numbers& x) { return x[0].to<arith::IndexCastOp>(to); });
      })
      .Case([](index::CastUOp cast) {
        return giving(
            [to = cast.getType()](const Numbers& x) { return x[0].to<arith::IndexCastUIOp>(to); });
      })
      .Case([](math::IPowIOp) { return giving(integerPower); })
      .Case([&](math::CtPopOp) { return unless(word, giving(countInWords<math::CtPopOp>)); })
      .Case([&](math::CountLeadingZerosOp) {
        return unless(word, giving(countInWords<math::CountLeadingZerosOp>));
      })
      .Case([](math::CountTrailingZerosOp) {
        return giving([](const Numbers& x) { return (~x[0] & (x[0] - 1)).apply<math::CtPopOp>(); });
      })
      .Case([](arith::AddUIExtendedOp) {
        return [](const Numbers& x) -> Numbers {
          const Number sum = x[0] + x[1];
          return {sum, isBelowUnsigned(sum, x[0])};
        };
      })
      .Case<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(
          [&](auto multiply) { return unless(whole_words, extendedProduct<decltype(multiply)>); })
      .Default(Rule());
}

// FMax and FMin may return either zero. A sum orders the zeros, and keeps a NaN.
template <bool Greatest>
Number extremum(const Numbers& x) {
  const Number ordinary = magnitude(x[0]) + magnitude(x[1]) > 0;
  return Greatest ? select(ordinary, greater(x[0], x[1]), x[0] + x[1])
                  : select(ordinary, lesser(x[0], x[1]), -(-x[0] - x[1]));
}

// OpFDiv is only accurate for a divisor whose reciprocal is a normal number.
Number quotient(const Numbers& x) {
  const Number scale = select(magnitude(x[1]) > 0x1p126, 0.25, x[0].like(1));
  return x[0] * scale / (x[1] * scale);
}

bool isOrdinaryDivisor(Value divisor) {
  APFloat known(0.0);
  return matchPattern(divisor, m_ConstantFloat(&known)) &&
         std::abs(ilogb(known)) < APFloat::semanticsMaxExponent(known.getSemantics()) - 1;
}

Number roundedAway(const Numbers& x) {
  const Number size = magnitude(x[0]);
  const Number whole = size.apply<math::FloorOp>();
  return withSignOf(select(size - whole < 0.5, whole, whole + 1), x[0]);
}

// A square or a cube, as in a norm or a GELU, costs far less as a product. 0 for other exponents.
int smallExponent(Value exponent) {
  if (auto widened = exponent.getDefiningOp<arith::ExtFOp>()) exponent = widened.getIn();
  APFloat known(0.0);
  if (!matchPattern(exponent, m_ConstantFloat(&known))) return 0;
  if (known.isExactlyValue(2)) return 2;
  return known.isExactlyValue(3) ? 3 : 0;
}

// These are not written for f16.
Rule wideFloatRule(Operation* op) {
  if (const int count = isa<math::PowFOp>(op) ? smallExponent(op->getOperand(1)) : 0) {
    return giving(
        [count](const Numbers& x) { return count == 2 ? x[0] * x[0] : x[0] * x[0] * x[0]; });
  }
  const StringRef name = op->getName().getStringRef();
  if (const ElementaryFunction function = elementaryFunction(name)) {
    if (hasFlags(op, kAsTheDeviceDoes) && hasInstruction(name, operandType(op))) return {};
    return giving(function);
  }
  if (isa<arith::RemFOp>(op))
    return giving([](const Numbers& x) { return floatRemainder(x[0], x[1]); });
  if (isa<math::FPowIOp>(op)) return giving(floatPower);
  if (isa<arith::DivFOp>(op) && !operandType(op).isF64() &&
      !hasFlags(op, arith::FastMathFlags::afn) && !hasFlags(op, arith::FastMathFlags::arcp) &&
      !isOrdinaryDivisor(op->getOperand(1))) {
    return giving(quotient);
  }
  return {};
}

Rule floatRule(Operation* op) {
  if (const Rule rule = wideFloatRule(op))
    return operandType(op).isF16() ? inWiderType(op, operandType(op)) : rule;
  const bool any_zero = hasFlags(op, arith::FastMathFlags::nsz);
  return llvm::TypeSwitch<Operation*, Rule>(op)
      .Case([&](arith::MaximumFOp) { return any_zero ? Rule() : giving(extremum<true>); })
      .Case([&](arith::MinimumFOp) { return any_zero ? Rule() : giving(extremum<false>); })
      .Case([](math::ClampFOp clamp) {
        return giving([flags = clamp.getFastmath()](const Numbers& x) {
          return x[0]
              .apply<arith::MinimumFOp>(Value(x[2]), flags)
              .apply<arith::MaximumFOp>(Value(x[1]), flags);
        });
      })
      .Case([](math::SincosOp both) {
        return [flags = both.getFastmath()](const Numbers& x) -> Numbers {
          return {x[0].apply<math::SinOp>(flags), x[0].apply<math::CosOp>(flags)};
        };
      })
      .Case([](arith::CmpFOp comparison) -> Rule {
        const bool always = comparison.getPredicate() == arith::CmpFPredicate::AlwaysTrue;
        if (!always && comparison.getPredicate() != arith::CmpFPredicate::AlwaysFalse) return {};
        return giving([always](const Numbers& x) {
          return Number(x[0].builder(), arith::ConstantIntOp::create(x[0].builder(), always, 1));
        });
      })
      // Lavapipe miscompiles upstream's masks where a selection follows them.
      .Case([](math::CopySignOp) {
        return giving([](const Numbers& x) { return withSignOf(x[0], x[1]); });
      })
      .Case([](math::RoundOp) { return giving(roundedAway); })
      .Case([](math::TruncOp) {
        return giving([](const Numbers& x) {
          return withSignOf(magnitude(x[0]).apply<math::FloorOp>(), x[0]);
        });
      })
      .Case([](math::IsFiniteOp) {
        return giving([](const Numbers& x) { return magnitude(x[0]) < kInfinity; });
      })
      .Default(Rule());
}

// OpFConvert has no bf16 and no choice of rounding, and devices take f64 to f16 in two steps.
Rule truncationRule(arith::TruncFOp op) {
  const auto type = cast<FloatType>(resultType(op));
  const arith::RoundingMode mode =
      op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even);
  if (mode != arith::RoundingMode::to_nearest_even || type.isBF16() ||
      (type.isF16() && operandType(op).isF64())) {
    return giving([=](const Numbers& x) { return narrowed(x[0], type, mode); });
  }
  if (!op.getRoundingmode()) return {};
  return giving([=](const Numbers& x) { return x[0].to<arith::TruncFOp>(type); });
}

Rule extensionRule(arith::ExtFOp op) {
  if (!operandType(op).isBF16()) return {};
  return giving([type = resultType(op)](const Numbers& x) {
    const Number single = (x[0].bits().resized(32) << 16).asFloat(x[0].builder().getF32Type());
    return type.isF32() ? single : single.to<arith::ExtFOp>(type);
  });
}

Rule integerToEmulatedFloat(Operation* op) {
  return giving([is_signed = readsSigned(op), type = resultType(op)](const Numbers& x) {
    const Number wide = x[0].resized(x[0].width() > 32 ? 64 : 32, is_signed);
    return asStickyF32(wide, is_signed).to<arith::TruncFOp>(type);
  });
}

// SPIR-V's booleans are not numbers.
bool computesWithBoolean(Operation* op) {
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    return operandType(op).isInteger(1) && comparison.getPredicate() != arith::CmpIPredicate::eq &&
           comparison.getPredicate() != arith::CmpIPredicate::ne;
  }
  return getElementTypeOrSelf(op->getOperands().back()).isInteger(1) ||
         (resultType(op).isInteger(1) &&
          isa<arith::FPToSIOp, arith::FPToUIOp, arith::IndexCastOp, arith::IndexCastUIOp>(op));
}

Rule ruleFor(Operation* op) {
  if (!isa_and_present<arith::ArithDialect, math::MathDialect, index::IndexDialect>(
          op->getDialect()) ||
      op->getNumOperands() == 0 ||
      isa<arith::SelectOp, arith::BitcastOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
          arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ScalingExtFOp, arith::ScalingTruncFOp>(
          op)) {
    return {};
  }
  SmallVector<Type> types(op->getOperandTypes());
  types.push_back(op->getResult(0).getType());
  for (Type& type : types) {
    if (auto vector = dyn_cast<VectorType>(type)) type = vector.getElementType();
    if (!isSpirvScalar(type) && !isEmulated(type)) return {};
  }
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) && llvm::any_of(types, isSmallFloat)) {
    return giving([op](const Numbers& x) {
      return Number(x[0].builder(), convertSmallFloat(x[0].builder(), op));
    });
  }
  if (auto truncation = dyn_cast<arith::TruncFOp>(op)) return truncationRule(truncation);
  if (auto extension = dyn_cast<arith::ExtFOp>(op)) return extensionRule(extension);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) && isEmulated(types.back()))
    return integerToEmulatedFloat(op);
  if (isa<math::IsNormalOp>(op)) return giving([](const Numbers& x) { return isNormal(x[0]); });
  if (Rule rule = integerRule(op)) return rule;
  const auto* emulated = llvm::find_if(types, isEmulated);
  if (emulated != types.end() && !isa<math::SincosOp>(op)) return inWiderType(op, *emulated);
  if (computesWithBoolean(op)) return inWiderType(op, IntegerType::get(op->getContext(), 1));
  return isa<FloatType>(types.front()) ? floatRule(op) : Rule();
}

// Those of a constant index or vector of indices. None for anything else.
SmallVector<APInt> indicesIn(Value value) {
  Attribute known;
  if (!getElementTypeOrSelf(value).isIndex() || !matchPattern(value, m_Constant(&known))) return {};
  if (const auto one = dyn_cast<IntegerAttr>(known)) return {one.getValue()};
  const auto several = dyn_cast<DenseIntElementsAttr>(known);
  return several ? SmallVector<APInt>(several.begin(), several.end()) : SmallVector<APInt>();
}

struct Worklist : OpBuilder::Listener {
  void notifyOperationInserted(Operation* op, OpBuilder::InsertPoint /*previous*/) override {
    ops.push_back(op);
  }

  std::vector<Operation*> ops;
};

}  // namespace

LogicalResult checkIndexConstants(Operation* root) {
  const WalkResult walked = root->walk([](Operation* op) -> WalkResult {
    // The low bits of their results do not depend on the high bits of their operands.
    if (isa<index::AddOp, index::SubOp, index::MulOp, index::AndOp, index::OrOp, index::XOrOp>(op))
      return WalkResult::advance();
    for (const Value operand : op->getOperands()) {
      for (const APInt& value : indicesIn(operand)) {
        if (!value.isSignedIntN(32) &&
            (!value.isIntN(32) || readsSigned(op) || isa<scf::ForOp>(op))) {
          return op->emitOpError("has the index ")
                 << value.getSExtValue() << ", and an index has 32 bits on Vulkan";
        }
      }
    }
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

void expandArithmetic(Operation* root) {
  Worklist worklist;
  root->walk([&](Operation* op) { worklist.ops.push_back(op); });
  bool changed = false;
  while (!worklist.ops.empty()) {
    Operation* op = worklist.ops.back();
    worklist.ops.pop_back();
    const Rule rule = ruleFor(op);
    if (!rule) continue;
    Builder builder(op->getLoc(), op, &worklist);
    SmallVector<Value> results;
    if (isa<VectorType>(op->getResult(0).getType())) {
      results = byElement(builder, op);
    } else {
      llvm::append_range(results, rule(llvm::map_to_vector<4>(op->getOperands(), [&](Value value) {
                           return Number(builder, value);
                         })));
    }
    op->replaceAllUsesWith(results);
    op->erase();
    changed = true;
  }
  if (!changed) return;
  // Formulas compute more than each of their users wants.
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation* op) {
    if (isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace passmill::compiler::portable
