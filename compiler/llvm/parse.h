#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>

#include "compiler/driver/context/input_kind.h"
#include "compiler/driver/context/job_context.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// An input without its byte order mark, in UTF-8 if it is text. A null byte follows `content`.
class DecodedInput {
 public:
  explicit DecodedInput(const std::string& input);
  DecodedInput(const DecodedInput&) = delete;
  DecodedInput& operator=(const DecodedInput&) = delete;

  [[nodiscard]] bool isMlir() const {
    return found.kind == InputKind::kMlirText || found.kind == InputKind::kMlirBytecode;
  }
  // Fails if the brackets of a text are nested past the limit. Parsers recurse on them.
  [[nodiscard]] llvm::Error checkNesting(const v1::Limits& limits) const;

  llvm::StringRef content;
  Classification found{};

 private:
  std::string converted_;
};

// Reads LLVM text or bitcode, without verifying it. A module with no data layout gets
// `default_layout`, which the parser needs for default alignments.
llvm::Expected<std::unique_ptr<llvm::Module>> parseModule(const DecodedInput& input,
                                                          llvm::StringRef default_layout,
                                                          llvm::LLVMContext& context,
                                                          const JobContext& job);

// Runs LLVM's verifier, which depends on the triple. Broken debug information is dropped with a
// warning, as LLVM's own tools do.
llvm::Error verify(llvm::Module& module, const JobContext& job);

}  // namespace passmill::compiler
