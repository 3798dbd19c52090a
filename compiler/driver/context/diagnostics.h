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

llvm::Error compileError(const llvm::Twine& message, Location location = {});
llvm::Error limitError(const llvm::Twine& message);
llvm::Error outputTooLarge(const v1::Limits& limits, const llvm::Twine& what = "the output");
// A crash. If the signal is one that comes from outside, the worker dies of it too, so that the
// daemon tries the job again.
llvm::Error toolDied(llvm::StringRef tool, int signal);

// Fails if `result` already holds an error. LLVM carries on after reporting one.
llvm::Error failIfReported(const v1::Result& result);

// Adds a diagnostic, unless there are very many already.
void report(v1::Result& result, v1::Severity severity, const llvm::Twine& message,
            const Location& location = {});

// Sets the outcome from `error`, which may be success. A failed result loses its output.
void conclude(v1::Result& result, llvm::Error error);

std::unique_ptr<llvm::DiagnosticHandler> makeDiagnosticHandler(
    const v1::Options& options, v1::Result& result, const worker::Breadcrumb& breadcrumb);

}  // namespace passmill::compiler
