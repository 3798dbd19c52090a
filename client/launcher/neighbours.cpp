#include "client/launcher/neighbours.h"

#include <algorithm>
#include <array>

#include "support/environment.h"
#include "support/process.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr int kNotRunnable = 126;
constexpr int kNotFound = 127;
constexpr const char* kNested = "PASSMILL_NESTED";

bool isOtherCache(const fs::path& program) {
  constexpr std::array kNames = {"ccache", "sccache", "buildcache", "distcc", "icecc"};
  return std::ranges::count(kNames, program.filename()) > 0;
}

fs::path targetOf(const fs::path& link) {
  std::error_code missing;
  return fs::canonical(link, missing);
}

bool isPassmill(const fs::path& program) {
  std::error_code error;
  return targetOf(program).filename() == "passmill" ||
         fs::equivalent(program, "/proc/self/exe", error);
}

// A link to passmill stands for the next program of its name on the PATH.
Command resolve(Command command, bool skip_caches) {
  const auto standsIn = [&](const fs::path& program) {
    return isPassmill(program) || (skip_caches && isOtherCache(targetOf(program)));
  };
  std::vector<fs::path> found = programsNamed(command.front(), ownEnvironment());
  if (found.empty()) return command;
  if (standsIn(found.front())) {
    const fs::path link = found.front();
    found = programsNamed(link.filename(), ownEnvironment());
    const auto own = std::ranges::find(found, link);
    if (own != found.end()) found.erase(found.begin(), own);
    std::erase_if(found, standsIn);
  }
  command.front() = found.empty() ? fs::path(programOf(command)) : found.front();
  return command;
}

}  // namespace

Invocation findCompiler(const Command& command) {
  auto first = command.begin();
  while (first + 1 != command.end() && isOtherCache(*first) && !first[1].starts_with('-')) {
    // ccache takes settings as KEY=VALUE.
    first = std::find_if(first + 1, command.end() - 1,
                         [](const auto& word) { return word.find('=') == std::string::npos; });
  }
  // A link to ccache would find ours again.
  return {.typed = resolve(command, /*skip_caches=*/isNested() && first == command.begin()),
          .compiler = resolve({first, command.end()}, /*skip_caches=*/true)};
}

bool isNested() { return !environmentVariable(kNested).empty(); }

Environment forChildren(Environment environment, const fs::path& folder) {
  setVariable(environment, "TMPDIR", folder.native());
  setVariable(environment, "CCACHE_DISABLE", "1");
  setVariable(environment, kNested, "1");
  return environment;
}

int become(const Command& command, bool without_caches) {
  Environment environment = ownEnvironment();
  if (without_caches) setVariable(environment, "CCACHE_DISABLE", "1");
  setVariable(environment, kNested, "1");
  errno = ENOENT;
  if (command.front().find('/') != std::string::npos) {
    replaceProcess({.arguments = command, .search_path = true, .environment = environment});
  }
  return errno == ENOENT ? kNotFound : kNotRunnable;
}

bool isBehindCcache() {
  // A prefix command may be a script.
  const pid_t parent = getppid();
  return std::ranges::any_of(std::array{parent, parentOf(parent)}, [](pid_t process) {
    return targetOf("/proc/" + std::to_string(process) + "/exe").filename() == "ccache";
  });
}

void leaveCcacheNothing(const fs::path& output) {
  if (std::error_code error; fs::is_regular_file(output, error)) fs::remove(output, error);
}

}  // namespace passmill::launcher
