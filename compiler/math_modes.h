#pragma once

namespace llvm {
class Module;
}

namespace passmill::compiler {

// How the device libraries may depart from IEEE arithmetic.
struct MathModes {
  bool flush_denormals = false;
  bool finite_only = false;
  bool unsafe = false;
  bool approximate_sqrt = false;
};

// A library is linked once for the whole module, so a mode is on only if every call of an undefined
// function with floating-point operands allows it, by its own flags or its caller's attributes.
MathModes mathModesOf(const llvm::Module& module);

// Leaves nothing in the module that allows a multiplication and an addition to be fused.
void forbidContraction(llvm::Module& module);

}  // namespace passmill::compiler
