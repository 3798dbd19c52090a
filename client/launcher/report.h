// What became of a command: as a line of JSON for --report, and in words for --verbose.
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
  // For a local run: the word for its kind of reason.
  std::string_view kind;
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

}  // namespace passmill::launcher
