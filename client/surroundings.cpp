#include "client/surroundings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/cuda_roots.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/text.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

constexpr auto kPlaceVariables = std::to_array<std::string_view>(
    {"CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "TMPDIR"});
// Any other PASSMILL_* variable counts as a setting, so that a new one cannot be forgotten.
constexpr auto kClientVariables = std::to_array<std::string_view>(
    {"PASSMILL_CACHE_DIR", "PASSMILL_CLIENT_CERT", "PASSMILL_CLIENT_KEY", "PASSMILL_NO_CACHE",
     "PASSMILL_NO_FALLBACK", "PASSMILL_REPORT", "PASSMILL_PRIORITY", "PASSMILL_REQUIRE_TOOLCHAIN",
     "PASSMILL_SERVER", "PASSMILL_SERVER_CA", "PASSMILL_TOKEN", "PASSMILL_VERBOSE"});
// The name of each setting that is a path has one of these in it.
constexpr std::array kPathWords = {"CONFIG", "FILE", "HOME", "LIBS", "PATH", "PREFIX"};

bool shapesTheDaemon(std::string_view assignment) {
  const std::string_view name = assignment.substr(0, assignment.find('='));
  if (name.size() + 1 >= assignment.size()) return false;
  return name.starts_with("PASSMILL_") ? std::ranges::count(kClientVariables, name) == 0
                                       : std::ranges::count(kPlaceVariables, name) > 0;
}

// For a variable or a line of the configuration file. In doubt it is true, which costs a daemon.
bool namesRelativePath(absl::string_view line) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(line, absl::MaxSplits('=', 1));
  const std::string name = absl::AsciiStrToUpper(sides.first);
  const size_t start = sides.second.find_first_not_of(" \t\"'");
  return start != std::string::npos && sides.second[start] != '/' && sides.second[start] != '~' &&
         std::ranges::any_of(kPathWords,
                             [&](const char* word) { return absl::StrContains(name, word); });
}

std::string limits() {
  std::string text;
  for (const int resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE,
                             RLIMIT_NPROC, RLIMIT_STACK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    // The daemon raises this one as far as it may, and so do many of its clients.
    if (resource == RLIMIT_NOFILE) limit.rlim_cur = limit.rlim_max;
    absl::StrAppend(&text, static_cast<int64_t>(limit.rlim_cur), " ",
                    static_cast<int64_t>(limit.rlim_max), " ");
  }
  absl::StrAppend(&text, getpriority(PRIO_PROCESS, 0), " ", sched_getscheduler(0));
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) absl::StrAppend(&text, " ", cpu);
    }
  }
  return text;
}

// Containers that share the folder of the sockets have limits of their own, and may have other
// tools at the same paths.
std::string container() {
  std::error_code none;
  return readFile("/proc/self/cgroup").value_or("") +
         fs::read_symlink("/proc/self/ns/mnt", none).native();
}

}  // namespace

Surroundings::Surroundings() {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables_.emplace_back(*variable);
  }
  std::error_code removed;
  folder_ = fs::current_path(removed);
  if (removed) folder_ = "/";
  if (const std::string config = settingVariable("PASSMILL_CONFIG"); !config.empty()) {
    config_ = folder_ / expandHome(config);
  }
}

std::string Surroundings::variable(const std::string& name) const {
  const std::string prefix = name + '=';
  for (const std::string& assignment : variables_) {
    if (assignment.starts_with(prefix)) return assignment.substr(prefix.size());
  }
  return "";
}

std::string Surroundings::settings() const {
  std::vector<std::string> lines;
  std::ranges::copy_if(variables_, std::back_inserter(lines), shapesTheDaemon);
  std::ranges::sort(lines);
  // Reading a pipe would leave nothing of it for the daemon.
  if (std::error_code error; !config_.empty() && fs::is_regular_file(config_, error)) {
    lines.push_back(plainText(readFile(config_).value_or("")));
  }
  return absl::StrJoin(lines, "\n");
}

std::string Surroundings::describe() const {
  const std::string own = settings();
  const std::vector<absl::string_view> lines = absl::StrSplit(own, '\n');
  std::vector<std::string> parts = {
      own, std::ranges::any_of(lines, namesRelativePath) ? folder_.native() : "",
      absl::StrContains(own, '~') ? variable("HOME") : ""};
  for (const fs::path& root : cudaRootsOnPath(variable("PATH"))) parts.push_back(root);
  parts.insert(parts.end(), {limits(), container()});
  return absl::StrJoin(parts, "\n");
}

}  // namespace passmill
