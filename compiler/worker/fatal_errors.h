// LLVM ends the process on many kinds of bad input. A job still gets its reply first.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "compiler/driver/job.h"

namespace passmill::compiler {

enum class OnAbort : uint8_t {
  kExit,
  // A debugger then stops with the stack intact.
  kTrap,
};

// Installs the handlers, for the life of the process.
void catchFatalErrors(OnAbort on_abort);

// Runs the job, and calls `deliver` once with its reply. After a fatal error, the process then ends
// with status 1.
void runAndDeliver(const std::string& input, const Backends& backends, Workspace& workspace,
                   llvm::function_ref<void(worker::JobResult)> deliver);

}  // namespace passmill::compiler
