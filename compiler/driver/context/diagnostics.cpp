#include "compiler/driver/context/diagnostics.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Instruction.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "support/formatting.h"
#include "support/results.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

constexpr int kMaxDiagnostics = 100;
constexpr int kMaxRemarks = 10'000;

// With no message, it stands for errors that are reported already.
class CompileError : public llvm::ErrorInfo<CompileError> {
 public:
  static char ID;  // NOLINT(readability-identifier-naming): ErrorInfo's name for it.

  CompileError(v1::Outcome outcome, std::string message, Location location)
      : outcome_(outcome), message_(std::move(message)), location_(std::move(location)) {}

  void log(llvm::raw_ostream& out) const override { out << message_; }
  [[nodiscard]] std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  v1::Outcome addTo(Diagnostics& diagnostics) const {
    if (!message_.empty()) diagnostics.report(v1::SEVERITY_ERROR, message_, location_);
    return outcome_;
  }

 private:
  v1::Outcome outcome_;
  std::string message_;
  Location location_;
};

char CompileError::ID;

// LLVM's classof for the base class of these is unusable.
const llvm::DiagnosticInfoWithLocationBase* withLocation(const llvm::DiagnosticInfo& info) {
  switch (info.getKind()) {
    case llvm::DK_GenericWithLoc:
    case llvm::DK_OptimizationFailure:
    case llvm::DK_RegAllocFailure:
    case llvm::DK_ResourceLimit:
    case llvm::DK_StackSize:
    case llvm::DK_Unsupported:
      return static_cast<const llvm::DiagnosticInfoWithLocationBase*>(&info);
    default:
      return nullptr;
  }
}

Location locationOf(const llvm::DiagnosticInfoWithLocationBase& info) {
  Location location;
  if (info.isLocationAvailable()) {
    llvm::StringRef file;
    info.getLocation(file, location.line, location.column);
    location.file = file;
  }
  return location;
}

class Collector : public llvm::DiagnosticHandler {
 public:
  Collector(const v1::Options& options, Diagnostics& diagnostics,
            const worker::Breadcrumb& breadcrumb)
      : options_(options), diagnostics_(diagnostics), breadcrumb_(breadcrumb) {}

  [[nodiscard]] bool isAnyRemarkEnabled() const override { return !options_.remarks().empty(); }
  [[nodiscard]] bool isAnalysisRemarkEnabled(llvm::StringRef pass) const override {
    return wantsRemarksOf(pass);
  }
  [[nodiscard]] bool isMissedOptRemarkEnabled(llvm::StringRef pass) const override {
    return wantsRemarksOf(pass);
  }
  [[nodiscard]] bool isPassedOptRemarkEnabled(llvm::StringRef pass) const override {
    return wantsRemarksOf(pass);
  }

  bool handleDiagnostics(const llvm::DiagnosticInfo& info) override {
    if (info.getSeverity() == llvm::DS_Remark) {
      const auto* remark = llvm::dyn_cast<llvm::DiagnosticInfoOptimizationBase>(&info);
      if (remark != nullptr && wantsRemarksOf(remark->getPassName())) addRemark(*remark);
      return true;
    }

    std::string printed;
    llvm::raw_string_ostream stream(printed);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    llvm::StringRef message = llvm::StringRef(printed).rtrim();

    Location location;
    if (const auto* located = withLocation(info)) {
      if (message.consume_front(located->getLocationStr())) message = message.ltrim(": ");
      location = locationOf(*located);
    }
    const std::string function = breadcrumb_.function.get();
    const bool names_function = function.empty() || message.contains(function);
    diagnostics_.report(severityOf(info),
                        (names_function ? "" : "in function '" + function + "': ") + message,
                        location);
    return true;
  }

 private:
  // The two that "all" leaves out count instructions, after every pass and in every block.
  [[nodiscard]] bool wantsRemarksOf(llvm::StringRef pass) const {
    return llvm::is_contained(options_.remarks(), pass) ||
           (llvm::is_contained(options_.remarks(), "all") && pass != "size-info" &&
            pass != "asm-printer");
  }

  void addRemark(const llvm::DiagnosticInfoOptimizationBase& remark) {
    if (++remarks_ == kMaxRemarks + 1) {
      diagnostics_.report(v1::SEVERITY_WARNING, "only the first " + llvm::Twine(kMaxRemarks) +
                                                    " remarks are kept; name fewer passes");
    }
    if (remarks_ > kMaxRemarks) return;
    diagnostics_.remark(remark.getPassName(),
                        "in function " + quoted(remark.getFunction()) + ": " +
                            llvm::StringRef(remark.getMsg()).trim(),
                        locationOf(remark));
  }

  static v1::Severity severityOf(const llvm::DiagnosticInfo& info) {
    if (info.getSeverity() == llvm::DS_Error) return v1::SEVERITY_ERROR;
    return info.getSeverity() == llvm::DS_Warning ? v1::SEVERITY_WARNING : v1::SEVERITY_NOTE;
  }

  const v1::Options& options_;
  Diagnostics& diagnostics_;
  const worker::Breadcrumb& breadcrumb_;
  int remarks_ = 0;
};

}  // namespace

Location locationOf(const llvm::Instruction& instruction) {
  const llvm::DILocation* place = instruction.getDebugLoc().get();
  if (place == nullptr) return {};
  return {
      .file = place->getFilename().str(), .line = place->getLine(), .column = place->getColumn()};
}

std::string quoted(const llvm::Value& value) { return ("'" + value.getName() + "'").str(); }

llvm::Error jobError(v1::Outcome outcome, const llvm::Twine& message, Location location) {
  return llvm::make_error<CompileError>(outcome, message.str(), std::move(location));
}

llvm::Error compileError(const llvm::Twine& message, Location location) {
  return jobError(v1::OUTCOME_ERROR, message, std::move(location));
}

llvm::Error limitError(const llvm::Twine& message) { return jobError(v1::OUTCOME_LIMIT, message); }

llvm::Error outputTooLarge(const v1::Limits& limits, const llvm::Twine& what) {
  return limitError(what + " is too large: the daemon's limit for an output is " +
                    formatBytes(limits.output_bytes()) + " (--max-output-size)");
}

llvm::Error toolDied(llvm::StringRef tool, int signal) {
  if (signal == SIGKILL || signal == SIGTERM) _exit(worker::kExitKilledFromOutside);
  return jobError(v1::OUTCOME_CRASH, tool + " crashed: " + strsignal(signal));
}

void Diagnostics::report(v1::Severity severity, const llvm::Twine& message,
                         const Location& location) {
  const bool first_error = severity == v1::SEVERITY_ERROR && !std::exchange(has_error_, true);
  if (reported_ >= kMaxDiagnostics && !first_error) return;
  ++reported_;
  add(severity, message, location);
}

void Diagnostics::remark(llvm::StringRef pass, const llvm::Twine& message,
                         const Location& location) {
  add(v1::SEVERITY_REMARK, message, location).set_pass(pass.str());
}

void Diagnostics::setAssemblerLog(llvm::StringRef log) { said_.set_ptxas_log(validUtf8(log)); }

llvm::Error Diagnostics::failIfReported() const {
  return has_error_ ? compileError("") : llvm::Error::success();
}

v1::Outcome Diagnostics::conclude(llvm::Error error) {
  v1::Outcome outcome = v1::OUTCOME_OK;
  if (!error) error = failIfReported();
  llvm::handleAllErrors(
      std::move(error), [&](const CompileError& ours) { outcome = ours.addTo(*this); },
      [&](const llvm::ErrorInfoBase& other) {
        outcome = CompileError(v1::OUTCOME_ERROR, other.message(), {}).addTo(*this);
      });
  return outcome;
}

void Diagnostics::moveInto(v1::Result& result) {
  result.MergeFrom(said_);
  said_.Clear();
}

v1::Diagnostic& Diagnostics::add(v1::Severity severity, const llvm::Twine& message,
                                 const Location& location) {
  v1::Diagnostic& diagnostic = addDiagnostic(said_, severity, message.str());
  diagnostic.set_file(validUtf8(location.file));
  diagnostic.set_line(location.line);
  diagnostic.set_column(location.column);
  return diagnostic;
}

std::unique_ptr<llvm::DiagnosticHandler> makeDiagnosticHandler(
    const v1::Options& options, Diagnostics& diagnostics, const worker::Breadcrumb& breadcrumb) {
  return std::make_unique<Collector>(options, diagnostics, breadcrumb);
}

}  // namespace passmill::compiler
