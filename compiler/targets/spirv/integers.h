// SPIR-V has booleans, and integers of 8, 16, 32 and 64 bits. LLVM's back end gives any other
// integer the next of those widths and ignores the bits above, and the optimizer makes such
// integers itself.
#pragma once

#include <llvm/Support/Error.h>

namespace llvm {
class Module;
class Type;
}  // namespace llvm

namespace passmill::compiler::khronos {

// Whether SPIR-V can compute with this type, or with this vector's elements, as an integer.
bool isSpirvInteger(const llvm::Type& type);

// Rewrites the instructions on other integers. Intrinsics of them must have been expanded.
llvm::Error widenOddIntegers(llvm::Module& module);

}  // namespace passmill::compiler::khronos
