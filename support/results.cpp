#include "support/results.h"

#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>

namespace passmill {
namespace {

std::string formatted(const char* format, double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format, value);
  return text.data();
}

}  // namespace

std::string validUtf8(std::string_view text) {
  std::string valid;
  while (true) {
    const auto good = static_cast<size_t>(
        google::protobuf::internal::UTF8SpnStructurallyValid({text.data(), text.size()}));
    valid += text.substr(0, good);
    if (good == text.size()) return valid;
    valid += "\uFFFD";
    text.remove_prefix(good + 1);
  }
}

std::string formatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return formatted("%.4g ", value) + kUnits.at(unit);
}

std::string formatSeconds(double seconds) {
  if (seconds < 1) return formatted("%.2f ms", seconds * 1000);
  if (seconds < 120) return formatted("%.2f s", seconds);
  return seconds < 7200 ? formatted("%.1f min", seconds / 60) : formatted("%.1f h", seconds / 3600);
}

std::string formatHitRate(const v1::GetStatsResponse& stats) {
  const uint64_t spared = stats.hits() + stats.merged();
  const uint64_t lookups = std::max<uint64_t>(spared + stats.misses(), 1);
  return formatted("%.1f%%", 100 * static_cast<double>(spared) / static_cast<double>(lookups));
}

v1::Diagnostic& addDiagnostic(v1::Result& result, v1::Severity severity, std::string_view message) {
  constexpr size_t kMaxMessageBytes = 8192;
  v1::Diagnostic& diagnostic = *result.add_diagnostics();
  diagnostic.set_severity(severity);
  diagnostic.set_message(validUtf8(message.substr(0, kMaxMessageBytes)) +
                         (message.size() > kMaxMessageBytes ? "..." : ""));
  return diagnostic;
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
