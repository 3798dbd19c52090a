#pragma once

namespace passmill::compiler {

// Puts LLVM's SPIR-V back end into the state of a new process. Call it before each use.
void resetSpirvBackend();

}  // namespace passmill::compiler
