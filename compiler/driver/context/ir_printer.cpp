#include "compiler/driver/context/ir_printer.h"

#include "compiler/driver/context/diagnostics.h"
#include "support/formatting.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

constexpr size_t kMaxBytes = size_t{64} << 20;

}  // namespace

IrPrinter::IrPrinter(const v1::Options& options)
    : raw_ostream(/*unbuffered=*/true), options_(options) {}

bool IrPrinter::wants(llvm::StringRef pass) {
  if (!llvm::is_contained(options_.print_after(), pass) || written_ > kMaxBytes) return false;
  ran_.insert(pass);
  return true;
}

std::string IrPrinter::heading(llvm::StringRef comment, llvm::StringRef pass) {
  return (comment + " *** IR after " + pass + " ***").str();
}

void IrPrinter::write_impl(const char* data, size_t size) {
  text_.append(data, std::min(size, kMaxBytes - text_.size()));
  written_ += size;
}

std::string IrPrinter::finish(v1::Outcome outcome, Diagnostics& diagnostics) {
  if (written_ > kMaxBytes) {
    diagnostics.report(v1::SEVERITY_WARNING,
                       "the printed IR is cut off at the limit of " + formatBytes(kMaxBytes));
    return validUtf8(text_);
  }
  for (const std::string& pass : options_.print_after()) {
    if (ran_.contains(pass) || outcome != v1::OUTCOME_OK) continue;
    diagnostics.report(v1::SEVERITY_WARNING, "no pass named '" + pass +
                                                 "' ran, so there is no IR to print after it; " +
                                                 "--timings shows the names");
  }
  return validUtf8(text_);
}

}  // namespace passmill::compiler
