#include "server/workers/time_report.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <map>

#include "support/text.h"

namespace passmill::server {
namespace {

constexpr const char* kRule =
    "===-------------------------------------------------------------------------===\n";
constexpr size_t kMaxNameBytes = 80;
constexpr size_t kMaxRows = 1000;

// One table may have both kinds. The optimizer's passes are named after their classes, and the code
// generator's in words.
const char* stageOf(std::string_view name) {
  name = name.substr(0, name.find('<'));
  return name.ends_with("Pass") && name.find(' ') == std::string_view::npos ? "optimize"
                                                                            : "codegen";
}

// The last column is the wall time. A pass that runs twice has a second row, ending in " #2".
void addRow(absl::string_view line, std::map<std::string, v1::PassTiming>& rows) {
  const size_t end = line.rfind("%)");
  if (end == absl::string_view::npos) return;
  absl::string_view time = absl::StripAsciiWhitespace(line.substr(0, line.rfind('(', end)));
  time.remove_prefix(time.rfind(' ') + 1);
  const absl::string_view label = absl::StripAsciiWhitespace(line.substr(end + 2));
  const std::string name(label.substr(0, label.find(" #")));
  double seconds = 0;
  if (!absl::SimpleAtod(time, &seconds) || !std::isfinite(seconds) || seconds <= 0 ||
      name == "Total" || name.size() > kMaxNameBytes || !isMadeOf(name, " -_:<>,/&().'") ||
      rows.size() >= kMaxRows) {
    return;
  }
  v1::PassTiming& row = rows[name];
  row.set_stage(stageOf(name));
  row.set_name(name);
  row.set_seconds(row.seconds() + seconds);
  row.set_runs(row.runs() + 1);
}

}  // namespace

std::vector<std::string> timeReportArguments(const std::string& file) {
  return {"-ftime-report", "-mllvm", "-info-output-file=" + file};
}

std::string takeTimeReport(std::string& standard_error) {
  const size_t start = ("\n" + standard_error).find(std::string("\n") + kRule);
  if (start == std::string::npos) return "";
  std::string report = standard_error.substr(start);
  standard_error.resize(start);
  return start == 0 ? report : "";
}

std::vector<v1::PassTiming> parseTimeReport(const std::string& report) {
  std::map<std::string, v1::PassTiming> rows;
  // Titles and tables alternate. The other tables count some of these passes' time again.
  const std::vector<absl::string_view> pieces = absl::StrSplit(report, kRule);
  for (size_t i = 1; i < pieces.size(); ++i) {
    if (!absl::StrContains(pieces[i - 1], "Pass execution timing report")) continue;
    for (const absl::string_view line : absl::StrSplit(pieces[i], '\n')) addRow(line, rows);
  }
  std::vector<v1::PassTiming> passes;
  passes.reserve(rows.size());
  for (auto& [name, row] : rows) passes.push_back(std::move(row));
  return passes;
}

}  // namespace passmill::server
