#pragma once

namespace llvm {
class Target;
}

namespace passmill::compiler {

// Makes the target's assembler refuse the directives that read files or print. They are refused
// where the assembler looks them up, so no macro or spelling gets round it. The sandbox is not
// enough here: it lets the toolchain be read, and a private daemon may run without it.
//
// lld undoes this, so call it before each use of the assembler.
void guardAssembler(const llvm::Target& target);

}  // namespace passmill::compiler
