#pragma once

#include <llvm/Support/CodeGen.h>
#include <llvm/Support/Error.h>

#include <string>

#include "compiler/driver/context/job_context.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace passmill::compiler {

// Runs LLVM's back end, with a timing row for each pass.
llvm::Expected<std::string> runCodegen(llvm::Module& module, llvm::TargetMachine& machine,
                                       llvm::CodeGenFileType type, const JobContext& job);

}  // namespace passmill::compiler
