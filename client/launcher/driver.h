// Asking Clang's driver what it would run.
#pragma once

#include <filesystem>

#include "client/launcher/command.h"

namespace passmill::launcher {

struct DriverAnswer {
  int clang_major = 0;
  // What the driver itself would print.
  std::string warnings;
  std::vector<Command> jobs;
  // The command line, with its response files as words of their own.
  Command words;
};

// The jobs keep their temporary files in `folder`.
absl::StatusOr<DriverAnswer> askDriver(const Command& command, const std::filesystem::path& folder);

// Reads what `clang -###` prints.
DriverAnswer parseDriverOutput(std::string_view printed);

}  // namespace passmill::launcher
