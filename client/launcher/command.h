// Command lines, and running them.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/process.h"
#include "support/unique_fd.h"

namespace passmill::launcher {

using Command = std::vector<std::string>;

// The program's name, without its folder.
std::string programOf(const Command& command);
bool has(const Command& command, std::string_view word);
// The word after the last `flag`. Empty if there is none.
std::string valueOf(const Command& command, std::string_view flag);
void setValue(Command& command, std::string_view flag, const std::string& value);

// A child whose standard output and standard error are kept. It ends with this object, and with the
// thread that started it.
class RunningCommand {
 public:
  // `variables` are NAME=VALUE, and come before the inherited ones.
  explicit RunningCommand(const Command& command, std::span<const std::string> variables = {});

  // Gives it `input` on its standard input, and returns what it printed. Any failure is
  // kDiagnostics: the compiler's own run will explain it.
  absl::StatusOr<std::string> finish(std::string_view input = {});

 private:
  std::string name_;
  UniqueFd input_;
  UniqueFd output_;
  // Whether the system had no descriptor, memory or process left for it.
  bool refused_ = true;
  // Last, so that it is stopped before its input closes. A compiler would take that for the end of
  // an empty file.
  Process process_;
};

// Replaces this process. If that fails, returns what a shell would.
int become(const Command& command);

}  // namespace passmill::launcher
