#pragma once

#include <llvm/ADT/StringRef.h>

namespace llvm {
class Module;
}

namespace passmill::compiler::nvidia {

// Replaces each `__nvvm_reflect(question)` by `answer`. LLVM's own pass has one answer for a whole
// module.
void answerReflection(llvm::Module& library, llvm::StringRef question, unsigned answer);

// Answers a library's questions by its own module flags, and removes those, which would otherwise
// speak for the module that it is linked into.
void settleReflection(llvm::Module& library);

}  // namespace passmill::compiler::nvidia
