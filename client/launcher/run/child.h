// Running one command to its end.
#pragma once

#include <absl/status/statusor.h>

#include <stop_token>

#include "client/launcher/run/trace.h"

namespace passmill::launcher {

struct ChildSpec {
  // Its first word is a path.
  Command command;
  Environment environment;
  // The command's temporary files are here.
  std::filesystem::path work_folder;
  // With one, it runs in the user's folder, is traced, and sees a terminal if the user has one.
  // Without, it runs in the work folder, as it would on the service.
  Inspector* inspector = nullptr;
  Links links = Links::kTraced;
};

struct Messages {
  std::string standard_output;
  std::string standard_error;

  [[nodiscard]] bool empty() const { return standard_output.empty() && standard_error.empty(); }
  Messages& operator+=(const Messages& later) {
    standard_output += later.standard_output;
    standard_error += later.standard_error;
    return *this;
  }
};

struct Ended {
  // -1 if a signal ended it.
  int status = -1;
  Messages messages;
  Trace trace;
  double seconds = 0;
};

// It fails, with a reason to run locally, if the command cannot be started or traced. A stop ends
// the command with all its children.
absl::StatusOr<Ended> runChild(const ChildSpec& spec, const std::stop_token& stop);

}  // namespace passmill::launcher
