#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/raw_ostream.h>

#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler {

class Diagnostics;

// Collects the IR that Options.print_after asks for, up to a limit.
class IrPrinter : public llvm::raw_ostream {
 public:
  explicit IrPrinter(const v1::Options& options);

  // Whether to print after this pass, which is then taken to have run.
  bool wants(llvm::StringRef pass);
  // The line before a piece. `comment` is how the language starts one.
  static std::string heading(llvm::StringRef comment, llvm::StringRef pass);

  // Returns the text, and warns of the passes that never ran.
  std::string finish(v1::Outcome outcome, Diagnostics& diagnostics);

 private:
  void write_impl(const char* data, size_t size) override;
  [[nodiscard]] uint64_t current_pos() const override { return written_; }

  const v1::Options& options_;
  llvm::StringSet<> ran_;
  std::string text_;
  uint64_t written_ = 0;
};

}  // namespace passmill::compiler
