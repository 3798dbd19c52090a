// Expansions of the operations on integers.
#include "compiler/llvm/math/expansions.h"

namespace passmill::compiler::math {
namespace {

using namespace llvm;

Term magnitudeOf(const Term& x) { return x.unless(x < 0, -x); }

Term shiftSigned(const Term& x, const Term& amount) {
  return x.with(x.builder().CreateAShr(x.value(), amount.value()));
}

// The least number of x's type if `negative` is negative, and otherwise the greatest.
Term limitLike(const Term& negative) {
  return shiftSigned(negative, negative.like(negative.width() - 1)) ^
         APInt::getSignedMaxValue(negative.width());
}

// The integer of whole bytes, a power of two of them, that holds x.
Type* wholeType(const Term& x) { return x.builder().getIntNTy(std::max(8U, bit_ceil(x.width()))); }

Term countOnes(const Term& x) {
  Type* word = x.builder().getInt32Ty();
  Term count = x.toUnsigned(word).call(Intrinsic::ctpop);
  if (x.width() > 32) count = count + (x >> 32).toUnsigned(word).call(Intrinsic::ctpop);
  return count.toUnsigned(x.type());
}

Term leadingZeros(Term x) {
  for (unsigned step = 1; step < x.width(); step *= 2) x = x | (x >> step);
  return (~x).call(Intrinsic::ctpop);
}

// Reverses the order of the groups of this many bits.
Term reverse(const Term& x, unsigned group) {
  Term bits = x.toUnsigned(wholeType(x));
  const unsigned width = bits.width();
  for (unsigned step = group; step < width; step *= 2) {
    const APInt low = APInt::getSplat(width, APInt::getLowBitsSet(2 * step, step));
    bits = ((bits & low) << step) | ((bits >> step) & low);
  }
  return (bits >> (width - x.width())).toUnsigned(x.type());
}

Term funnelShift(const Term& high, const Term& low, const Term& amount, bool left) {
  if (amount.width() == 1) return left ? high : low;
  const Term near =
      amount.with(amount.builder().CreateURem(amount.value(), amount.like(amount.width()).value()));
  const Term far = near.like(near.width() - 1) - near;
  return left ? (high << near) | ((low >> 1) >> far) : ((high << 1) << far) | (low >> near);
}

Term carrylessProduct(const Term& a, const Term& b) {
  Term product = a.like(0);
  for (unsigned bit = 0; bit < a.width(); ++bit)
    product = product ^ (a * (b & APInt::getOneBitSet(a.width(), bit)));
  return product;
}

Term signedSum(const Term& a, const Term& b, bool subtracts) {
  const Term sum = subtracts ? a - b : a + b;
  return sum.paired(((a ^ sum) & (subtracts ? a ^ b : b ^ sum)) < 0);
}

Term unsignedProduct(const Term& a, const Term& b) {
  Type* whole = wholeType(a);
  const Term x = a.toUnsigned(whole);
  const Term y = b.toUnsigned(whole);
  return (a * b).paired(highProduct(x, y).differs(0) | (x * y).differs((a * b).toUnsigned(whole)));
}

Term signedProduct(const Term& a, const Term& b) {
  const Term magnitude = unsignedProduct(magnitudeOf(a), magnitudeOf(b));
  return (a * b).paired(magnitude.field(1) | limitLike(a ^ b).below(magnitude.field(0)));
}

// In twice the width. Quotients round down, as the back ends' own do.
Term fixedPoint(const Operation& operation, const Term& a, const Term& b) {
  const StringRef name = Intrinsic::getBaseName(operation.intrinsic());
  const bool is_signed = name.starts_with("llvm.s");
  Type* wide = a.builder().getIntNTy(2 * a.width());
  const Term x = is_signed ? a.to(wide) : a.toUnsigned(wide);
  const Term y = is_signed ? b.to(wide) : b.toUnsigned(wide);
  const Term scale = operation.operand(a.builder(), 2).toUnsigned(wide);
  Term result = x;
  if (name.contains("mul")) {
    result = is_signed ? shiftSigned(x * y, scale) : (x * y) >> scale;
  } else if (is_signed) {
    result = (x << scale) / y;
    result = result.unless((result * y).differs(x << scale) & ((x ^ y) < 0), result - 1);
  } else {
    result = x.with(x.builder().CreateUDiv((x << scale).value(), y.value()));
  }
  const Term narrow = result.toUnsigned(a.type());
  if (!name.ends_with("sat")) return narrow;
  return is_signed ? narrow.unless(narrow.to(wide).differs(result), limitLike(a ^ b))
                   : narrow.unless(narrow.toUnsigned(wide).differs(result), -1);
}

}  // namespace

Term highProduct(const Term& a, const Term& b) {
  const unsigned half = a.width() / 2;
  const APInt low = APInt::getLowBitsSet(a.width(), half);
  const Term middle = (a >> half) * (b & low) + (((a & low) * (b & low)) >> half);
  const Term other = (a & low) * (b >> half) + (middle & low);
  return (a >> half) * (b >> half) + (middle >> half) + (other >> half);
}

std::optional<Term> expandInteger(IRBuilderBase& builder, const Operation& operation) {
  const Term a = operation.operand(builder, 0);
  if (!a.type()->isIntegerTy()) return std::nullopt;
  const Term b = operation.operand(builder, 1);
  if (operation.opcode() == Instruction::SRem) return a - (a / b) * b;
  const Intrinsic::ID id = operation.intrinsic();
  switch (id) {
    case Intrinsic::ctpop:
      return countOnes(a);
    case Intrinsic::ctlz:
      return leadingZeros(a);
    case Intrinsic::cttz:
      return (~a & (a - 1)).call(Intrinsic::ctpop);
    case Intrinsic::bitreverse:
      return reverse(a, 1);
    case Intrinsic::bswap:
      return reverse(a, 8);
    case Intrinsic::clmul:
      return carrylessProduct(a, b);
    case Intrinsic::abs:
      return magnitudeOf(a);
    case Intrinsic::smin:
    case Intrinsic::smax:
    case Intrinsic::umin:
    case Intrinsic::umax:
      return b.unless(
          a.with(builder.CreateICmp(MinMaxIntrinsic::getPredicate(id), a.value(), b.value())), a);
    case Intrinsic::scmp:
      return (a > b).to(operation.resultType()).unless(a < b, -1);
    case Intrinsic::ucmp:
      return b.below(a).to(operation.resultType()).unless(a.below(b), -1);
    case Intrinsic::uadd_with_overflow:
      return (a + b).paired((~a).below(b));
    case Intrinsic::usub_with_overflow:
      return (a - b).paired(a.below(b));
    case Intrinsic::umul_with_overflow:
      return unsignedProduct(a, b);
    case Intrinsic::fshl:
    case Intrinsic::fshr:
      return funnelShift(a, b, operation.operand(builder, 2), id == Intrinsic::fshl);
    case Intrinsic::sadd_with_overflow:
    case Intrinsic::ssub_with_overflow:
      return signedSum(a, b, id == Intrinsic::ssub_with_overflow);
    case Intrinsic::smul_with_overflow:
      return signedProduct(a, b);
    case Intrinsic::sadd_sat:
    case Intrinsic::ssub_sat: {
      const Term sum = signedSum(a, b, id == Intrinsic::ssub_sat);
      return sum.field(0).unless(sum.field(1), limitLike(a));
    }
    case Intrinsic::uadd_sat:
      return (a + b).unless((~a).below(b), -1);
    case Intrinsic::usub_sat:
      return (a - b).unless(a.below(b), 0);
    case Intrinsic::sshl_sat:
      return (a << b).unless(shiftSigned(a << b, b).differs(a), limitLike(a));
    case Intrinsic::ushl_sat:
      return (a << b).unless(((a << b) >> b).differs(a), -1);
    case Intrinsic::smul_fix:
    case Intrinsic::umul_fix:
    case Intrinsic::smul_fix_sat:
    case Intrinsic::umul_fix_sat:
    case Intrinsic::sdiv_fix:
    case Intrinsic::udiv_fix:
    case Intrinsic::sdiv_fix_sat:
    case Intrinsic::udiv_fix_sat:
      return fixedPoint(operation, a, b);
    default:
      return std::nullopt;
  }
}

}  // namespace passmill::compiler::math
