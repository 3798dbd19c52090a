// What a command and its children asked of the machine, as their system calls show it.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>
#include <sys/types.h>

#include <array>
#include <optional>
#include <set>

#include "client/launcher/cache/inspector.h"

namespace passmill::launcher {

// What the name of a command's work folder starts with.
inline constexpr const char* kWorkFolderPrefix = "passmill-cc-";

// How a command's use of symbolic links is found out. Tracing it is the costly way.
enum class Links : uint8_t {
  kTraced,
  // It opens each file by the path that it was given.
  kFollowedOnOpen,
  // It may be GCC. See linked_headers.h.
  kResolvedForHeaders,
};

// A program that was started.
struct Started {
  pid_t process = 0;
  // Its parent first.
  std::vector<pid_t> ancestors;
  // For a script, the interpreter.
  std::filesystem::path program;
  Command arguments;
  Environment environment;
  std::filesystem::path folder;
  // Where its standard output and standard error lead.
  std::array<std::filesystem::path, 2> streams;
};

// Paths are as the programs spelt them. Those in the work folder are left out.
struct Trace {
  absl::flat_hash_set<std::pair<Fact::Question, std::string>> questions;
  // Files that an interpreter read. Their text shows which variables matter.
  std::set<std::string> scripts;
  // Written, renamed or removed.
  std::set<std::string> changed;
  std::vector<Started> started;
  // The process that was the last to ask about a file.
  pid_t last_to_ask = 0;
  // Why the same facts might give another result, if they might.
  std::string doubt;
  // Why the command was stopped, if it tried what it cannot do twice, or cannot do while traced.
  std::string stopped;
  // When it started, for Links::kResolvedForHeaders. In seconds and nanoseconds.
  using Time = std::pair<int64_t, int64_t>;
  std::optional<Time> resolves_headers_since;

  // Takes in all that settling needs.
  void merge(Trace other);
};

// The facts behind a trace, or why there are none that would do.
absl::StatusOr<Facts> settle(Trace trace, Inspector& inspector);

// Leaves one of each, with the checkout's own first, since those change most.
void tidy(Facts& facts);

}  // namespace passmill::launcher
