#pragma once

#include <llvm/Support/Error.h>

namespace llvm {
class DataLayout;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// Gives the module the target's data layout, unless that would change the size or the alignment of
// a type that it uses. Layouts gain entries from one LLVM to the next, so they need not be equal.
llvm::Error adoptDataLayout(llvm::Module& module, const llvm::DataLayout& layout);

}  // namespace passmill::compiler
