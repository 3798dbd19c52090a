#include "client/launcher/command.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "client/launcher/local_runs.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

constexpr int kNotRunnable = 126;
constexpr int kNotFound = 127;

std::vector<char*> pointersTo(std::span<const std::string> words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// What this program blocks and ignores would otherwise last through exec.
void restoreSignals() {
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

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

Process::Process(const Command& command, std::span<const std::string> variables)
    : name_(programOf(command)), output_(memfd_create("output", MFD_CLOEXEC)) {
  std::array ends = {-1, -1};
  if (!output_ || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const UniqueFd read_end(ends[0]);
  input_ = UniqueFd(ends[1]);
  const std::vector<char*> arguments = pointersTo(command);
  std::vector<char*> environment = pointersTo(variables);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.insert(environment.end() - 1, *variable);
  }
  // posix_spawn cannot ask for a signal at the parent's death.
  pid_ = fork();
  if (pid_ != 0) return;
  restoreSignals();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(read_end.get(), STDIN_FILENO);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(output_.get(), STDERR_FILENO);
  execvpe(arguments.front(), arguments.data(), environment.data());
  _exit(kNotFound);
}

// Before its input closes, or a compiler would take that for the end of an empty file. SIGTERM lets
// Clang remove its partial output.
Process::~Process() {
  if (pid_ <= 0) return;
  kill(pid_, SIGTERM);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::StatusOr<std::string> Process::finish(std::string_view input) {
  if (pid_ < 0) return runLocally(kSystem, "cannot start " + name_);
  // It may have no use for its input.
  writeAll(input_.get(), input);
  input_ = UniqueFd();
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = -1;
  std::string printed;
  if (status != 0 || lseek(output_.get(), 0, SEEK_SET) != 0 || !readAll(output_.get(), printed)) {
    return runLocally(kDiagnostics, name_ + " failed");
  }
  return printed;
}

int become(const Command& command) {
  const std::vector<char*> arguments = pointersTo(command);
  restoreSignals();
  execvp(arguments.front(), arguments.data());
  return errno == ENOENT ? kNotFound : kNotRunnable;
}

}  // namespace passmill::launcher
