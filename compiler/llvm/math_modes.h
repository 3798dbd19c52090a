#pragma once

#include <compare>
#include <map>
#include <vector>

namespace llvm {
class CallBase;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// How the device libraries may depart from IEEE arithmetic.
struct MathModes {
  bool flush_denormals = false;
  bool finite_only = false;
  bool unsafe = false;
  bool approximate_sqrt = false;

  auto operator<=>(const MathModes&) const = default;
};

// The calls of undefined functions with floating-point operands that allow more than IEEE, by
// their own flags or their callers' attributes.
std::map<MathModes, std::vector<llvm::CallBase*>> relaxedCalls(llvm::Module& module);

// Leaves nothing in the module that allows a multiplication and an addition to be fused.
void forbidContraction(llvm::Module& module);

}  // namespace passmill::compiler
