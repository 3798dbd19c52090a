#include "client/launcher/report.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/terminal/terminal.h"
#include "support/files.h"
#include "support/formatting.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

using Json = nlohmann::ordered_json;

std::string nameOf(Where where) {
  if (where == Where::kCache) return "cache";
  return where == Where::kService ? "service" : "here";
}

double rounded(double seconds) { return std::round(seconds * 1e4) / 1e4; }

void addIfAny(Json& json, const char* name, std::string_view text) {
  if (!text.empty()) json[name] = text;
}

}  // namespace

std::string_view nameOf(Outcome outcome) {
  if (outcome == Outcome::kHit) return "hit";
  return outcome == Outcome::kCompiled ? "compiled" : "local";
}

absl::Status appendReport(const std::filesystem::path& file, const Report& report) {
  Json json = {{"source", report.source},
               {"outcome", nameOf(report.outcome)},
               {"reason", report.reason},
               {"seconds", rounded(report.seconds)},
               {"steps", Json::array()}};
  for (const StepReport& step : report.steps) {
    Json& one = json["steps"].emplace_back(Json{{"name", step.name},
                                                {"target", step.target},
                                                {"where", nameOf(step.where)},
                                                {"seconds", rounded(step.seconds)}});
    addIfAny(one, "why_here", step.why_here);
    addIfAny(one, "precompiled_headers", step.preamble);
  }
  if (report.outcome == Outcome::kHit) json["cache"] = report.from_fleet ? "fleet" : "own";
  addIfAny(json, "kind", report.kind);
  addIfAny(json, "why_whole", report.why_whole);
  addIfAny(json, "why_not_stored", report.why_not_stored);
  if (report.status != 0) json["status"] = report.status;
  const std::string line = json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (fd && writeAll(fd.get(), line)) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot write the report " + file.native() + ": " +
                                       lastError());
}

std::string inWords(const Report& report) {
  if (report.outcome == Outcome::kLocal) {
    return printable(absl::StrCat("passmill: running locally: ", report.reason, " [",
                                  std::string(report.kind), "]\n"));
  }
  std::string text =
      absl::StrCat("passmill: ", report.source, ": ", std::string(nameOf(report.outcome)), " in ",
                   formatSeconds(report.seconds), report.reason.empty() ? "" : ", because ",
                   report.reason, report.from_fleet ? ", from the fleet" : "", "\n");
  if (!report.why_whole.empty()) absl::StrAppend(&text, "  in one step: ", report.why_whole, "\n");
  if (!report.why_not_stored.empty()) {
    absl::StrAppend(&text, "  not stored: ", report.why_not_stored, "\n");
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(report.steps.size());
  for (const StepReport& step : report.steps) {
    rows.push_back(
        {"  " + step.name, step.target, nameOf(step.where), formatSeconds(step.seconds),
         step.preamble.empty() ? step.why_here : "precompiled headers " + step.preamble});
  }
  return printable(text + formatTable("lllrl", rows));
}

v1::CountCommandRequest countsOf(const Report& report) {
  v1::CountCommandRequest counts;
  if (report.outcome == Outcome::kHit && !report.from_fleet) {
    counts.set_own_hits(1);
  } else {
    counts.set_outcome(std::string(nameOf(report.outcome)));
  }
  counts.set_reason(std::string(report.kind));
  counts.set_flag(validUtf8(report.flag));
  auto& saved = *counts.mutable_saved_seconds();
  saved.insert(report.saved_seconds.begin(), report.saved_seconds.end());
  for (const StepReport& step : report.steps) {
    if (step.where == Where::kCache) saved[step.name] += step.cost_seconds;
  }
  return counts;
}

}  // namespace passmill::launcher
