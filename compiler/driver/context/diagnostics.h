// Turns failures, ours and LLVM's, into the diagnostics of a Result.
#pragma once

#include <llvm/ADT/Twine.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>

#include "compiler/driver/context/breadcrumb.h"
#include "passmill/v1/compiler.pb.h"

namespace llvm {
struct DiagnosticHandler;
class Instruction;
class Value;
}  // namespace llvm

// Returns from the calling function if `expression`, an llvm::Error, is a failure.
#define PASSMILL_TRY(expression)                            \
  do {                                                      \
    if (llvm::Error failure = (expression)) return failure; \
  } while (false)

namespace passmill::compiler {

struct Location {
  // Empty for the module's own text.
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

// Where the instruction's debug information points, if it has any.
Location locationOf(const llvm::Instruction& instruction);

// The value's name in quotes.
std::string quoted(const llvm::Value& value);

llvm::Error jobError(v1::Outcome outcome, const llvm::Twine& message, Location location = {});
llvm::Error compileError(const llvm::Twine& message, Location location = {});
llvm::Error limitError(const llvm::Twine& message);
llvm::Error outputTooLarge(const v1::Limits& limits, const llvm::Twine& what = "the output");
// A crash. If the signal is one that comes from outside, the worker dies of it too, so that the
// daemon tries the job again.
llvm::Error toolDied(llvm::StringRef tool, int signal);

// What a job has to say.
class Diagnostics {
 public:
  // Adds one, unless there are very many already.
  void report(v1::Severity severity, const llvm::Twine& message, const Location& location = {});
  void remark(llvm::StringRef pass, const llvm::Twine& message, const Location& location);
  // What a vendor's assembler printed, for a request that asks for it.
  void setAssemblerLog(llvm::StringRef log);

  // Fails if an error has been reported. LLVM and MLIR carry on after reporting one.
  [[nodiscard]] llvm::Error failIfReported() const;
  // Reports `error`, which may be success, and returns the job's outcome.
  v1::Outcome conclude(llvm::Error error);

  google::protobuf::RepeatedPtrField<v1::Diagnostic>& all() { return *said_.mutable_diagnostics(); }
  void moveInto(v1::Result& result);

 private:
  v1::Diagnostic& add(v1::Severity severity, const llvm::Twine& message, const Location& location);

  v1::Result said_;
  int reported_ = 0;
  bool has_error_ = false;
};

// Passes on what LLVM reports, and the remarks that the request asks for.
std::unique_ptr<llvm::DiagnosticHandler> makeDiagnosticHandler(
    const v1::Options& options, Diagnostics& diagnostics, const worker::Breadcrumb& breadcrumb);

}  // namespace passmill::compiler
