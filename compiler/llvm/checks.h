// Faults that LLVM would turn into a wrong binary without a word. What is particular to one vendor
// is checked when its Backend adopts the module.
#pragma once

#include <llvm/Support/Error.h>

#include "compiler/driver/context/job_context.h"
#include "compiler/targets/target.h"

namespace passmill::compiler {

// Another vendor's intrinsics and kernels, unknown intrinsics, casts between address spaces that
// have no meaning, and variables too large to write out.
llvm::Error checkInput(const llvm::Module& module, const Target& target, const JobContext& job);

// Calls that disagree with their callee's convention or type. The optimizer deletes those.
llvm::Error checkCalls(const llvm::Module& module);

// Symbols that are still undefined, and kernels of which nothing is left. Weak undefined symbols
// whose address alone is used become null.
llvm::Error checkOptimized(llvm::Module& module, const Target& target);

}  // namespace passmill::compiler
