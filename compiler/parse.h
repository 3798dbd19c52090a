#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>

#include "compiler/job_context.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// Reads LLVM text or bitcode, without verifying it. A module with no data layout gets
// `default_layout`, which the parser needs for default alignments.
llvm::Expected<std::unique_ptr<llvm::Module>> parseModule(const std::string& input,
                                                          llvm::StringRef default_layout,
                                                          llvm::LLVMContext& context,
                                                          const JobContext& job);

// Runs LLVM's verifier, which depends on the triple. Broken debug information is dropped with a
// warning, as LLVM's own tools do.
llvm::Error verify(llvm::Module& module, const JobContext& job);

}  // namespace passmill::compiler
