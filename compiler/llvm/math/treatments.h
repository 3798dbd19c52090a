// What a back end gets right, and what is done about the rest. This has the part on which LLVM's
// back ends agree. Each vendor's math.cpp has its own Rules.
#pragma once

#include "compiler/llvm/math/operation.h"

namespace passmill::compiler {
struct Target;
}

namespace passmill::compiler::math {

enum class Treatment : uint8_t {
  kLeave,
  // A call of the device library.
  kLibrary,
  // The same operation on float, for half and bfloat.
  kThroughFloat,
  // Simpler operations, by `expand`.
  kExpand,
  // Simpler operations, by the vendor's Rules::ownExpansion.
  kOwnExpansion,
  kRefuse,
};

// The math functions that a vendor supplies, which have C's names.
struct MathLibrary {
  // The symbol of such a function as "sin", for float or double.
  std::string (*symbolOf)(llvm::StringRef stem, const llvm::FunctionType& type) = nullptr;
  // The power with an integer exponent.
  llvm::StringRef powi = "pown";
  llvm::CallingConv::ID convention = llvm::CallingConv::C;
  // If not, the back end or the driver has the functions.
  bool is_linked = true;
  // The functions that start with this use LLVM's sin and cos for the hardware's approximations.
  llvm::StringRef native_prefix = {};
};

struct Rules {
  // For an operation that computes, and that treatmentOf has not settled for every target.
  Treatment (*treatmentOf)(const Operation& operation, unsigned generation);
  Term (*ownExpansion)(llvm::IRBuilderBase& builder, const Operation& operation) = nullptr;
  // |x|^y, by the hardware.
  Term (*approximatePower)(const Operation& operation, const Term& x, const Term& y);
  // Runs on each function of the optimized module, before anything is lowered.
  void (*prepare)(llvm::Function& function) = nullptr;
  MathLibrary library = {};
  // Intrinsics that the back end does not have.
  llvm::ArrayRef<llvm::Intrinsic::ID> missing = {};
  // Whether it computes with bfloat and with integers of over 64 bits.
  bool has_extended_types = true;
  // Whether it has the constrained sum, product and fma, which a device library may use between two
  // changes of the rounding mode.
  bool has_constrained_arithmetic = true;
  // The optimizer may make a powi of a pow, for which the library must be there by then.
  bool expands_pow_early = false;
};

Treatment treatmentOf(const Operation& operation, const Target& target);

// InstCombine makes invalid IR of such a call, if its operands are shuffles.
bool returnsTwoVectors(const Operation& operation);

// For the vendors' rules.

inline Treatment expandIf(bool condition) {
  return condition ? Treatment::kExpand : Treatment::kLeave;
}

// An approximate power is exp2(y * log2(x)), which is not even near for a negative x.
Treatment ofApproximatePower(const Operation& operation);

// The libraries' powi takes a 32-bit exponent.
Treatment ofIntegerPower(const Operation& operation);

// The back ends go through float, and so round twice.
bool roundsIntegerToBfloat(const Operation& operation);

}  // namespace passmill::compiler::math
