#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include "compiler/driver/context/job_context.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace passmill::compiler {

// Runs a pipeline in opt's syntax, with a timing row for each pass and analysis.
llvm::Error runPipeline(llvm::Module& module, llvm::StringRef pipeline,
                        llvm::TargetMachine& machine, const JobContext& job);

// Removes the functions and variables that nothing reaches.
void removeUnreachable(llvm::Module& module);

}  // namespace passmill::compiler
