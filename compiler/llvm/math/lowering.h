// Makes LLVM's operations mean what its reference says, where a back end lacks them or gets them
// wrong. docs/numerics.md has the result.
//
// It takes two steps. What needs a device library becomes a call first, so that the library is
// linked and optimized with the module. All else waits until the optimizer is done, since that
// knows more of an intrinsic than of its expansion, and makes new intrinsics.
#pragma once

#include <llvm/Support/Error.h>

#include "compiler/targets/backend.h"

namespace passmill::compiler {

// Before the device libraries are linked.
void callMathLibraries(llvm::Module& module, const Target& target, const JobContext& job);

// After they are. See math::MathLibrary::native_prefix.
void keepNativeFunctionsApproximate(llvm::Module& module, const Target& target);

// Before the back end. It links the libraries again if the optimizer has made work for them.
llvm::Error lowerMath(llvm::Module& module, CodeGenerator& generator, const Target& target,
                      const JobContext& job);

}  // namespace passmill::compiler
