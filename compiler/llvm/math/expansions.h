// Operations in terms of simpler ones, which may need lowering in their turn.
#pragma once

#include "compiler/llvm/math/treatments.h"

namespace passmill::compiler::math {

// Whether it is a pow with a constant operand that makes it something cheaper.
bool isSimplePower(const Operation& operation);

// Whether a constrained intrinsic can be an ordinary operation. GPUs have no floating-point traps,
// so only its rounding mode stands in the way.
bool canRelax(const llvm::ConstrainedFPIntrinsic& call);

// Of a constrained intrinsic or of fptrunc.round. To nearest, if it does not say.
llvm::RoundingMode roundingOf(const Operation& operation);

// For a scalar operation, or the reduction of a vector, whose treatment is kExpand.
Term expand(llvm::IRBuilderBase& builder, const Operation& operation, const Rules& rules);

// The parts of `expand`. Each gives nothing for another's operation.
std::optional<Term> expandConversion(llvm::IRBuilderBase& builder, const Operation& operation);
std::optional<Term> expandInteger(llvm::IRBuilderBase& builder, const Operation& operation);

// |x|^y, on hardware that takes exp2(y * log2(x)) and so makes a NaN of 0 times infinity.
Term guardedPower(const Operation& operation, const Term& x, const Term& y,
                  Term (*hardware)(const Term& x, const Term& y));

// pow(x, y), from that of |x|.
Term withSignOfPower(const Term& magnitude, const Term& x, const Term& y);

// The upper half of the unsigned product, without a wider type, which a device need not have.
Term highProduct(const Term& a, const Term& b);

// The error of `sum`, which is a + b rounded.
Term errorOfSum(const Term& a, const Term& b, const Term& sum);

// Of the two floats around rounded + error, the one whose last bit is set, unless the error is 0.
// Rounding that again, by two bits or more, is as good as rounding once.
Term roundedToOdd(const Term& rounded, const Term& error);

}  // namespace passmill::compiler::math
