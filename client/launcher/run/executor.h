// Runs a graph of steps.
#pragma once

#include "client/launcher/run/runner.h"

namespace passmill::launcher {

struct StepReport {
  std::string name;
  std::string target;
  Where where = Where::kHere;
  double seconds = 0;
  // How long its result took to make, which for one from a cache is the time saved.
  double cost_seconds = 0;
  std::string why_here;
  std::string preamble;
};

struct Execution {
  // The status and the messages of the plain command.
  int status = 0;
  Messages messages;
  // Those of all the steps.
  absl::StatusOr<Facts> facts = Facts();
  Trace trace;
  std::vector<StepReport> steps;
};

// It prints nothing, so after a failure the command can still run locally.
absl::StatusOr<Execution> execute(Steps steps, Runner& runner, const std::stop_token& stop);

}  // namespace passmill::launcher
