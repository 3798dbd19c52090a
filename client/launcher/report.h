// What became of a command: as a line of JSON for --report, in words for --verbose, and as counts
// for the fleet's metrics.
#pragma once

#include "client/launcher/run/executor.h"

namespace passmill::launcher {

enum class Outcome : uint8_t { kHit, kCompiled, kLocal };

std::string_view nameOf(Outcome outcome);

struct Report {
  std::string source;
  Outcome outcome = Outcome::kLocal;
  // Why it was no hit, or why it ran locally.
  std::string reason;
  // For a local run: the word for its kind of reason, and the flag that is to blame, if one is.
  std::string_view kind;
  std::string flag;
  // For a hit: whether a publisher made it, and how long each of its steps took then.
  bool from_fleet = false;
  std::map<std::string, double> saved_seconds;
  // Why it ran as one step.
  std::string why_whole;
  // Why the result was not stored.
  std::string why_not_stored;
  int status = 0;
  double seconds = 0;
  std::vector<StepReport> steps;
};

// Commands that append at once do not mix their lines.
absl::Status appendReport(const std::filesystem::path& file, const Report& report);

std::string inWords(const Report& report);

v1::CountCommandRequest countsOf(const Report& report);

}  // namespace passmill::launcher
