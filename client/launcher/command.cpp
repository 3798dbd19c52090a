#include "client/launcher/command.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "client/launcher/local_runs.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

constexpr int kNotRunnable = 126;
constexpr int kNotFound = 127;

}  // namespace

std::string programOf(const Command& command) {
  return std::filesystem::path(command.front()).filename();
}

bool has(const Command& command, std::string_view word) {
  return std::ranges::find(command, word) != command.end();
}

std::string valueOf(const Command& command, std::string_view flag) {
  const auto found = std::find(command.rbegin(), command.rend(), flag);
  return found == command.rend() || found == command.rbegin() ? "" : *found.base();
}

void setValue(Command& command, std::string_view flag, const std::string& value) {
  const auto found = std::find(command.rbegin(), command.rend(), flag);
  if (found != command.rend() && found != command.rbegin()) *found.base() = value;
}

RunningCommand::RunningCommand(const Command& command, std::span<const std::string> variables)
    : name_(programOf(command)), output_(memfd_create("output", MFD_CLOEXEC)) {
  std::array ends = {-1, -1};
  if (!output_ || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const UniqueFd read_end(ends[0]);
  input_ = UniqueFd(ends[1]);
  std::vector<std::string> environment(variables.begin(), variables.end());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.emplace_back(*variable);
  }
  process_ = Process::start({.arguments = command,
                             .search_path = true,
                             .environment = std::move(environment),
                             .descriptors = {{STDIN_FILENO, read_end.get()},
                                             {STDOUT_FILENO, output_.get()},
                                             {STDERR_FILENO, output_.get()}},
                             // It lets Clang remove its partial output.
                             .stop_signal = SIGTERM,
                             .stop_with_thread = true});
  refused_ = !process_ && (errno == EAGAIN || errno == ENOMEM);
}

absl::StatusOr<std::string> RunningCommand::finish(std::string_view input) {
  if (refused_) return runLocally(kSystem, "cannot start " + name_);
  // It may have no use for its input.
  writeAll(input_.get(), input);
  input_ = UniqueFd();
  std::string printed;
  if (!process_.wait().ok() || lseek(output_.get(), 0, SEEK_SET) != 0 ||
      !readAll(output_.get(), printed)) {
    return runLocally(kDiagnostics, name_ + " failed");
  }
  return printed;
}

int become(const Command& command) {
  replaceProcess({.arguments = command, .search_path = true});
  return errno == ENOENT ? kNotFound : kNotRunnable;
}

}  // namespace passmill::launcher
