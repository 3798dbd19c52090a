// Scalar LLVM IR, written as arithmetic.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <concepts>

namespace passmill::compiler::math {

// A value, with the builder that its operators emit to. A number beside it is a constant of its
// type. Integers wrap, compare as signed and shift in zeros. Comparisons of floats are ordered.
//
// C++ leaves the order of a call's arguments to the compiler, so two builds of the worker may emit
// these in different orders. They differ in their fingerprints too.
class Term {
 public:
  Term(llvm::IRBuilderBase& builder, llvm::Value* value) : builder_(&builder), value_(value) {}

  [[nodiscard]] llvm::Value* value() const { return value_; }
  [[nodiscard]] llvm::Type* type() const { return value_->getType(); }
  [[nodiscard]] unsigned width() const { return type()->getScalarSizeInBits(); }
  [[nodiscard]] llvm::IRBuilderBase& builder() const { return *builder_; }
  [[nodiscard]] Term with(llvm::Value* value) const { return {*builder_, value}; }

  // A constant of this type.
  [[nodiscard]] Term like(const llvm::APInt& number) const {
    return with(llvm::ConstantInt::get(type(), number));
  }
  [[nodiscard]] Term like(double number) const {
    return with(llvm::ConstantFP::get(type(), number));
  }
  [[nodiscard]] Term like(std::integral auto number) const {
    return isFloat() ? like(static_cast<double>(number))
                     : like(llvm::APInt(64, static_cast<uint64_t>(number)).sextOrTrunc(width()));
  }
  [[nodiscard]] static Term like(const Term& term) { return term; }

  Term operator+(const auto& other) const { return apply(Op::Add, Op::FAdd, like(other)); }
  Term operator-(const auto& other) const { return apply(Op::Sub, Op::FSub, like(other)); }
  Term operator*(const auto& other) const { return apply(Op::Mul, Op::FMul, like(other)); }
  Term operator/(const auto& other) const { return apply(Op::SDiv, Op::FDiv, like(other)); }
  Term operator&(const auto& other) const { return apply(Op::And, like(other)); }
  Term operator|(const auto& other) const { return apply(Op::Or, like(other)); }
  Term operator^(const auto& other) const { return apply(Op::Xor, like(other)); }
  Term operator<<(const auto& other) const { return apply(Op::Shl, like(other)); }
  Term operator>>(const auto& other) const { return apply(Op::LShr, like(other)); }
  Term operator~() const { return with(builder_->CreateNot(value_)); }
  Term operator-() const {
    return with(isFloat() ? builder_->CreateFNeg(value_) : builder_->CreateNeg(value_));
  }

  Term operator<(const auto& other) const { return test(Is::ICMP_SLT, Is::FCMP_OLT, like(other)); }
  Term operator>(const auto& other) const { return test(Is::ICMP_SGT, Is::FCMP_OGT, like(other)); }
  [[nodiscard]] Term equals(const auto& other) const {
    return test(Is::ICMP_EQ, Is::FCMP_OEQ, like(other));
  }
  [[nodiscard]] Term differs(const auto& other) const {
    return test(Is::ICMP_NE, Is::FCMP_UNE, like(other));
  }
  // As unsigned integers.
  [[nodiscard]] Term below(const auto& other) const {
    return with(builder_->CreateICmpULT(value_, like(other).value_));
  }

  // This, or `other` where the condition holds.
  [[nodiscard]] Term unless(const Term& condition, const auto& other) const {
    return with(builder_->CreateSelect(condition.value_, like(other).value_, value_));
  }
  [[nodiscard]] Term clamp(const auto& least, const auto& most) const {
    return unless(*this < least, least).unless(*this > most, most);
  }

  // Converts the number. Integers count as signed, except for i1.
  [[nodiscard]] Term to(llvm::Type* other) const { return convert(other, width() > 1); }
  [[nodiscard]] Term toUnsigned(llvm::Type* other) const { return convert(other, false); }
  // The same bits as another type, and as an integer.
  [[nodiscard]] Term as(llvm::Type* other) const {
    return with(builder_->CreateBitCast(value_, other));
  }
  [[nodiscard]] Term bits() const { return as(builder_->getIntNTy(width())); }

  // An intrinsic that returns this type, of this and the others.
  [[nodiscard]] Term call(llvm::Intrinsic::ID intrinsic, const auto&... others) const {
    return with(builder_->CreateIntrinsic(type(), intrinsic, {value_, like(others).value_...}));
  }
  [[nodiscard]] Term field(unsigned index) const {
    return with(builder_->CreateExtractValue(value_, index));
  }
  // The structure of this and `second`.
  [[nodiscard]] Term paired(const Term& second) const {
    llvm::Value* pair = llvm::PoisonValue::get(llvm::StructType::get(type(), second.type()));
    pair = builder_->CreateInsertValue(pair, value_, 0);
    return with(builder_->CreateInsertValue(pair, second.value_, 1));
  }

  // Of floats. These look at the bits, since a Vulkan driver may assume that floats are finite.
  [[nodiscard]] Term abs() const { return call(llvm::Intrinsic::fabs); }
  [[nodiscard]] Term infinity() const { return with(llvm::ConstantFP::getInfinity(type())); }
  [[nodiscard]] Term nan() const { return with(llvm::ConstantFP::getQNaN(type())); }
  [[nodiscard]] Term magnitudeBits() const {
    return bits() & llvm::APInt::getSignedMaxValue(width());
  }
  [[nodiscard]] Term hasSign() const { return bits() < 0; }
  [[nodiscard]] Term isZero() const { return magnitudeBits().equals(0); }
  [[nodiscard]] Term isFinite() const { return magnitudeBits() < infinity().bits(); }
  [[nodiscard]] Term isInfinite() const { return magnitudeBits().equals(infinity().bits()); }
  [[nodiscard]] Term isNan() const { return magnitudeBits() > infinity().bits(); }
  [[nodiscard]] Term withSignOf(const Term& other) const {
    return call(llvm::Intrinsic::copysign, other);
  }

 private:
  using Op = llvm::Instruction::BinaryOps;
  using Is = llvm::CmpInst::Predicate;

  [[nodiscard]] bool isFloat() const { return type()->isFloatingPointTy(); }
  [[nodiscard]] Term apply(Op opcode, const Term& other) const {
    return with(builder_->CreateBinOp(opcode, value_, other.value_));
  }
  [[nodiscard]] Term apply(Op of_integers, Op of_floats, const Term& other) const {
    return apply(isFloat() ? of_floats : of_integers, other);
  }
  [[nodiscard]] Term test(Is of_integers, Is of_floats, const Term& other) const {
    return with(builder_->CreateCmp(isFloat() ? of_floats : of_integers, value_, other.value_));
  }
  [[nodiscard]] Term convert(llvm::Type* other, bool is_signed) const {
    return with(builder_->CreateCast(
        llvm::CastInst::getCastOpcode(value_, is_signed, other, is_signed), value_, other));
  }

  llvm::IRBuilderBase* builder_;
  llvm::Value* value_;
};

}  // namespace passmill::compiler::math
