#pragma once

#include <llvm/Support/CodeGen.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>

#include "compiler/driver/context/job_context.h"

namespace llvm {
class Module;
class TargetMachine;
class Triple;
}  // namespace llvm

namespace passmill::compiler {

std::unique_ptr<llvm::TargetMachine> createMachine(const llvm::Triple& triple, llvm::StringRef cpu,
                                                   llvm::StringRef features,
                                                   const v1::Options& request);

// Runs LLVM's back end, with a timing row for each pass.
llvm::Expected<std::string> runCodegen(llvm::Module& module, llvm::TargetMachine& machine,
                                       llvm::CodeGenFileType type, const JobContext& job);

}  // namespace passmill::compiler
