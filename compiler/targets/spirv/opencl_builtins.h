// The built-in functions of OpenCL C that LLVM's SPIR-V back end lacks or gets wrong.
#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace passmill::compiler::khronos {

// Replaces their calls with what the back end has.
void lowerOpenClBuiltins(llvm::Module& module);

}  // namespace passmill::compiler::khronos
