#include "compiler/targets/spirv/wide_integers.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include "compiler/llvm/math/expansions.h"

namespace passmill::compiler::khronos {
namespace {

using namespace llvm;
using namespace math;
using PatternMatch::m_APInt;
using PatternMatch::match;

unsigned widthOf(const Value& value) { return value.getType()->getScalarSizeInBits(); }

bool isWide(const Value& value) {
  return value.getType()->isIntOrIntVectorTy() && widthOf(value) > 64 && widthOf(value) <= 128;
}

// The bits above an integer's width may be anything.
struct Words {
  Term low;
  Term high;
};

Term signOf(const Term& word) { return -(word >> 63); }

Words extendedWords(const Words& x, unsigned width, bool is_signed) {
  if (width == 128) return x;
  Value* top = (x.high << (128 - width)).value();
  IRBuilderBase& builder = x.high.builder();
  return {.low = x.low,
          .high = x.high.with(is_signed ? builder.CreateAShr(top, 128 - width)
                                        : builder.CreateLShr(top, 128 - width))};
}

bool isSignedOperation(const Instruction& instruction) {
  const auto* comparison = dyn_cast<ICmpInst>(&instruction);
  return isa<SExtInst>(instruction) || instruction.isArithmeticShift() ||
         (comparison != nullptr && comparison->isSigned());
}

// The 64 bits from `first` on, of the number with zeros below it and `fill` above.
Term window(const Words& x, const Term& fill, int64_t first) {
  const std::array words = {fill.like(0), fill.like(0), x.low, x.high, fill, fill};
  const auto index = static_cast<size_t>(first + 128) / 64;
  const auto shift = static_cast<size_t>(first + 128) % 64;
  if (shift == 0) return words.at(index);
  return (words.at(index) >> shift) | (words.at(index + 1) << (64 - shift));
}

std::optional<Words> shifted(const Instruction& shift, const Words& x) {
  const APInt* amount = nullptr;
  if (!match(shift.getOperand(1), m_APInt(amount)) || amount->uge(128)) return std::nullopt;
  const int64_t first = amount->getSExtValue() * (shift.getOpcode() == Instruction::Shl ? -1 : 1);
  const Term fill = shift.isArithmeticShift() ? signOf(x.high) : x.high.like(0);
  return Words{.low = window(x, fill, first), .high = window(x, fill, first + 64)};
}

std::optional<Words> combined(const Instruction& instruction, const Words& a, const Words& b) {
  const auto carry = [&](const Term& condition) { return a.low.like(0).unless(condition, 1); };
  switch (instruction.getOpcode()) {
    case Instruction::Add:
      return Words{.low = a.low + b.low, .high = a.high + b.high + carry((~a.low).below(b.low))};
    case Instruction::Sub:
      return Words{.low = a.low - b.low, .high = a.high - b.high - carry(a.low.below(b.low))};
    case Instruction::Mul:
      return Words{.low = a.low * b.low,
                   .high = highProduct(a.low, b.low) + a.low * b.high + a.high * b.low};
    case Instruction::And:
      return Words{.low = a.low & b.low, .high = a.high & b.high};
    case Instruction::Or:
      return Words{.low = a.low | b.low, .high = a.high | b.high};
    case Instruction::Xor:
      return Words{.low = a.low ^ b.low, .high = a.high ^ b.high};
    default:
      return instruction.isShift() ? shifted(instruction, a) : std::nullopt;
  }
}

Term compared(CmpInst::Predicate predicate, const Words& a, const Words& b) {
  IRBuilderBase& builder = a.low.builder();
  Value* of_lows =
      builder.CreateICmp(ICmpInst::getUnsignedPredicate(predicate), a.low.value(), b.low.value());
  return a.low.with(builder.CreateICmp(predicate, a.high.value(), b.high.value()))
      .unless(a.high.equals(b.high), a.low.with(of_lows));
}

class Splitter {
 public:
  explicit Splitter(LLVMContext& context) : builder_(context) {}

  // Its operands must have come before.
  void visit(Instruction& instruction) {
    if (!isa<CastInst, BinaryOperator, ICmpInst>(instruction)) return;
    builder_.SetInsertPoint(&instruction);
    const Term x(builder_, instruction.getOperand(0));
    const bool is_signed = isSignedOperation(instruction);
    if (isa<ZExtInst, SExtInst>(instruction) && isWide(instruction) && x.width() <= 64) {
      const Term low =
          x.with(builder_.CreateIntCast(x.value(), x.type()->getWithNewBitWidth(64), is_signed));
      known_.try_emplace(&instruction,
                         Words{.low = low, .high = is_signed ? signOf(low) : low.like(0)});
      return;
    }
    const std::optional<Words> a = wordsOf(x.value(), is_signed);
    if (!a) return;
    if (isa<TruncInst, ZExtInst, SExtInst>(instruction) && isWide(instruction))
      known_.try_emplace(&instruction, *a);
    if (isa<TruncInst>(instruction) && !isWide(instruction))
      replace(instruction, builder_.CreateTrunc(a->low.value(), instruction.getType()));
    if (isa<CastInst>(instruction)) return;
    const std::optional<Words> b = wordsOf(instruction.getOperand(1), is_signed);
    if (!b) return;
    if (const auto* comparison = dyn_cast<ICmpInst>(&instruction)) {
      replace(instruction, compared(comparison->getPredicate(), *a, *b).value());
    } else if (const std::optional<Words> result = combined(instruction, *a, *b)) {
      known_.try_emplace(&instruction, *result);
    }
  }

  void eraseReplaced() { RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced_); }

 private:
  std::optional<Words> wordsOf(Value* value, bool is_signed) {
    if (const auto found = known_.find(value); found != known_.end())
      return extendedWords(found->second, widthOf(*value), is_signed);
    const APInt* constant = nullptr;
    if (!isWide(*value) || !match(value, m_APInt(constant))) return std::nullopt;
    const APInt bits = is_signed ? constant->sext(128) : constant->zext(128);
    const auto word = [&](unsigned first) {
      return Term(builder_, ConstantInt::get(value->getType()->getWithNewBitWidth(64),
                                             bits.extractBits(64, first)));
    };
    return Words{.low = word(0), .high = word(64)};
  }

  void replace(Instruction& instruction, Value* value) {
    instruction.replaceAllUsesWith(value);
    replaced_.emplace_back(&instruction);
  }

  IRBuilder<> builder_;
  DenseMap<Value*, Words> known_;
  SmallVector<WeakTrackingVH> replaced_;
};

}  // namespace

void splitWideIntegers(Function& function) {
  if (none_of(instructions(function), isWide)) return;
  Splitter splitter(function.getContext());
  for (BasicBlock* block : ReversePostOrderTraversal<Function*>(&function)) {
    for (Instruction& instruction : *block) splitter.visit(instruction);
  }
  splitter.eraseReplaced();
}

}  // namespace passmill::compiler::khronos
