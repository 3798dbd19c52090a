// Finds the operation behind an error of a back end or an assembler, whose messages speak of their
// own nodes and instructions.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace llvm {
class Instruction;
class Module;
}  // namespace llvm

namespace passmill::compiler {

class Diagnostics;
struct Target;

// In a compile unit with this producer, what an MLIR operation became counts as inlined from a
// function with the operation's name. The unit asks for no debug information in the output.
inline constexpr llvm::StringLiteral kMlirOriginsProducer = "passmill.origins";

// Gives the reported errors their operation and line, where the module shows them. `function` is
// the one that was being compiled, or empty.
void blameOperations(const llvm::Module& module, llvm::StringRef function, const Target& target,
                     Diagnostics& diagnostics);

// The message for an instruction that the target has no way to do.
std::string cannotCompile(const llvm::Instruction& instruction, llvm::StringRef what,
                          llvm::StringRef target);

}  // namespace passmill::compiler
