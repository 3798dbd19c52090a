#include "support/results.h"

#include <algorithm>
#include <cctype>

#include "support/formatting.h"
#include "support/text.h"

namespace passmill {

v1::Diagnostic& addDiagnostic(v1::Result& result, v1::Severity severity, std::string_view message) {
  constexpr size_t kMaxMessageBytes = 8192;
  v1::Diagnostic& diagnostic = *result.add_diagnostics();
  diagnostic.set_severity(severity);
  diagnostic.set_message(validUtf8(message.substr(0, kMaxMessageBytes)) +
                         (message.size() > kMaxMessageBytes ? "..." : ""));
  return diagnostic;
}

std::string formatDiagnostic(const v1::Diagnostic& diagnostic, const std::string& input) {
  std::string place = diagnostic.file().empty() ? input : diagnostic.file();
  if (diagnostic.line() > 0) place += ":" + std::to_string(diagnostic.line());
  if (diagnostic.line() > 0 && diagnostic.column() > 0)
    place += ":" + std::to_string(diagnostic.column());
  return place + ": " + enumWord(v1::Severity_Name(diagnostic.severity())) + ": " +
         diagnostic.message() + (diagnostic.pass().empty() ? "" : " [" + diagnostic.pass() + "]");
}

v1::Result failedResult(v1::Outcome outcome, std::string_view message) {
  v1::Result result;
  result.set_outcome(outcome);
  addDiagnostic(result, v1::SEVERITY_ERROR, message);
  return result;
}

v1::Result inputTooLarge(uint64_t limit_bytes) {
  return failedResult(v1::OUTCOME_LIMIT, "the input is too large: the daemon's limit is " +
                                             formatBytes(limit_bytes) + " (--max-input-size)");
}

v1::CompileResponse failedResponse(const v1::CompileRequest& request, const v1::Result& failure) {
  v1::CompileResponse response;
  for (const std::string& target : request.targets()) {
    (*response.add_results() = failure).set_target(target);
  }
  if (request.targets().empty()) *response.add_results() = failure;
  return response;
}

std::string enumWord(std::string_view value_name) {
  std::string word(value_name.substr(value_name.rfind('_') + 1));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return word;
}

}  // namespace passmill
