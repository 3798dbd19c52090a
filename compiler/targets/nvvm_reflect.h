#pragma once

#include <llvm/ADT/StringRef.h>

namespace llvm {
class Module;
}

namespace passmill::compiler {

// Replaces each `__nvvm_reflect(question)` by `answer`. LLVM's own pass has one answer for a whole
// module.
void answerReflection(llvm::Module& library, llvm::StringRef question, unsigned answer);

}  // namespace passmill::compiler
