// OpenCL has vectors of 2, 3, 4, 8 and 16 numbers. The back end writes any other vector as it is,
// which makes the module invalid.
#pragma once

#include <llvm/Support/Error.h>

#include "compiler/driver/context/job_context.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace passmill::compiler::khronos {

// Computes the other vectors element by element. Those that must stay whole, such as a
// kernel's arguments, are an error.
llvm::Error splitOddVectors(llvm::Module& module, llvm::TargetMachine& machine,
                            const JobContext& job);

}  // namespace passmill::compiler::khronos
