// Keeps what LLVM's SPIR-V back end remembers of one module from changing the code of the next.
#pragma once

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// Call it on a new context, before anything is put into it. The back end then compiles that
// context's modules as it would in a new process.
void isolateSpirvBackend(llvm::LLVMContext& context);

// The one exception: whether this process must compile no SPIR-V after this module.
bool taintsSpirvBackend(const llvm::Module& module);

}  // namespace passmill::compiler
