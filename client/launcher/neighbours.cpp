#include "client/launcher/neighbours.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/environment.h"
#include "support/files.h"
#include "support/process.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr int kNotRunnable = 126;
constexpr int kNotFound = 127;
// Lists the programs that our own commands have started on the way here, a line for each.
constexpr const char* kNested = "PASSMILL_NESTED";

bool isOtherCache(const fs::path& program) {
  constexpr std::array kNames = {"ccache", "sccache", "buildcache", "distcc", "icecc"};
  return std::ranges::count(kNames, program.filename()) > 0;
}

fs::path targetOf(const fs::path& link) {
  std::error_code missing;
  return fs::canonical(link, missing);
}

// sccache's manual asks for these, where ccache's has symbolic links.
bool isHardLinkTo(const std::string& name, const fs::path& program) {
  std::error_code error;
  return fs::hard_link_count(program, error) > 1 && !error &&
         std::ranges::any_of(programsNamed(name, ownEnvironment()),
                             [&](const auto& one) { return fs::equivalent(one, program, error); });
}

bool leadsToOtherCache(const fs::path& program) {
  return isOtherCache(targetOf(program)) || isHardLinkTo("sccache", program) ||
         isHardLinkTo("ccache", program);
}

bool isPassmill(const fs::path& program) {
  std::error_code error;
  // In a Python wheel, passmill-cc is a copy.
  const fs::path name = targetOf(program).filename();
  return name == "passmill" || name == "passmill-cc" ||
         fs::equivalent(program, "/proc/self/exe", error);
}

// A wrapper that looks its own name up on the PATH finds our link again, and means the next one.
fs::path firstNotStarted(const std::vector<fs::path>& programs) {
  const Command started = absl::StrSplit(environmentVariable(kNested), '\n');
  return *std::find_if(programs.begin(), programs.end() - 1,
                       [&](const fs::path& one) { return !has(started, one.native()); });
}

// A link to passmill stands for the next program of its name on the PATH.
Command resolve(Command command, bool skip_caches) {
  const auto standsIn = [&](const fs::path& program) {
    return isPassmill(program) || (skip_caches && leadsToOtherCache(program));
  };
  std::vector<fs::path> found = programsNamed(command.front(), ownEnvironment());
  if (found.empty()) return command;
  const fs::path named = found.front();
  if (startsLauncher(command) || !standsIn(named)) {
    command.front() = named;
    return command;
  }
  found = programsNamed(named.filename(), ownEnvironment());
  const auto own = std::ranges::find(found, named);
  if (own != found.end()) found.erase(found.begin(), own);
  std::erase_if(found, standsIn);
  command.front() = found.empty() ? named.filename() : firstNotStarted(found);
  return command;
}

void noteStart(const Command& command, Environment& environment) {
  setVariable(environment, kNested,
              absl::StrCat(environmentVariable(kNested), command.front(), "\n"));
}

void turnCachesOff(Environment& environment) {
  // Only the newer versions of sccache know the last.
  for (const char* name : {"CCACHE_DISABLE", "SCCACHE_RECACHE", "SCCACHE_NO_CACHE"}) {
    setVariable(environment, name, "1");
  }
}

// Of the processes above this one, by their folders in /proc. Scripts may be between.
bool anyAncestor(bool (*matches)(const fs::path& process)) {
  for (pid_t up = getppid(); up > 0; up = parentOf(up)) {
    if (matches(absl::StrCat("/proc/", up))) return true;
  }
  return false;
}

bool isCcache(const fs::path& process) {
  std::error_code unreadable;
  return fs::read_symlink(process / "exe", unreadable).filename().native().starts_with("ccache") ||
         isHardLinkTo("ccache", process / "exe");
}

// Its client runs the commands that it does not cache, whose output is the user's.
bool isSccachesServer(const fs::path& process) {
  return absl::StrContains(readFile(process / "environ").value_or(""), "SCCACHE_START_SERVER=1");
}

}  // namespace

bool namesDeviceCode(const Command& command) {
  constexpr auto kFlags = std::to_array<std::string_view>(
      {"--offload", "--cuda-gpu-arch", "-fopenmp-targets", "-xcu", "-xhip"});
  const std::string source = likelySource(command);
  return source.ends_with(".cu") || source.ends_with(".hip") || has(command, "cu") ||
         has(command, "cuda") || has(command, "hip") || programOf(command).starts_with("hipcc") ||
         !wordStarting(command, kFlags).empty();
}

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

bool startsLauncher(const Command& command) {
  return programOf(command) == "passmill" || programOf(command) == "passmill-cc";
}

bool isNested() { return !environmentVariable(kNested).empty(); }

Environment forChildren(const Command& command, Environment environment, const fs::path& folder) {
  setVariable(environment, "TMPDIR", folder.native());
  if (variableIn(environment, "GLIBC_TUNABLES").empty()) environment.emplace_back(kKeepFreedMemory);
  turnCachesOff(environment);
  noteStart(command, environment);
  return environment;
}

int become(const Command& command, bool without_caches) {
  Environment environment = ownEnvironment();
  if (without_caches) turnCachesOff(environment);
  if (!startsLauncher(command)) noteStart(command, environment);
  errno = ENOENT;
  if (command.front().find('/') != std::string::npos) {
    replaceProcess({.arguments = command, .search_path = true, .environment = environment});
  }
  return errno == ENOENT ? kNotFound : kNotRunnable;
}

bool isBehindCcache() { return anyAncestor(isCcache); }

void leaveCcacheNothing(const fs::path& output) {
  if (std::error_code error; fs::is_regular_file(output, error)) fs::remove(output, error);
}

bool answerSccache(const Command& arguments) {
  if (arguments.empty() || !arguments.front().starts_with('-') ||
      fs::path(valueOf(arguments, "-E")).filename() != "testfile.c") {
    return false;
  }
  // As GCC's arguments, the compiler and its source are two inputs, and sccache caches only one.
  return writeAll(STDOUT_FILENO, "compiler_id=gcc\n");
}

void spoilSccachesKey(const Command& command) {
  const std::string output = valueOf(command, "-o");
  if (!has(command, "-E") || !(output.empty() || output == "-") || !namesDeviceCode(command) ||
      !anyAncestor(isSccachesServer)) {
    return;
  }
  // After this directive, sccache does not skip the preprocessor the next time. It only hashes the
  // text, and compiles the source.
  std::random_device random;
  writeAll(STDOUT_FILENO, absl::StrCat(".incbin \"", random(), " ", random(), "\"\n"));
}

}  // namespace passmill::launcher
