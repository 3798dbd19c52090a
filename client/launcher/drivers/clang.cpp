// For each chip the driver usually runs a device compile, and then lld (AMD) or ptxas (NVIDIA). A
// bundler joins the binaries, and the host compile embeds the bundle. A command of that shape
// becomes steps. Any other is cached whole.
#include "client/launcher/drivers/clang.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>

#include "client/launcher/drivers/clang_bundle.h"
#include "client/launcher/drivers/clang_lines.h"
#include "client/launcher/drivers/clang_steps.h"
#include "client/launcher/local_runs.h"
#include "support/files.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

constexpr std::string_view kVersion = "clang version ";

// Takes one job off `text`. Each word is a space and a quoted string, which may hold a line break.
Command takeJob(std::string_view& text) {
  Command job;
  while (text.starts_with(" \"")) {
    std::string& word = job.emplace_back();
    size_t at = 2;
    for (; at < text.size() && text[at] != '"'; ++at) {
      if (text[at] == '\\' && at + 1 < text.size()) ++at;
      word += text[at];
    }
    text.remove_prefix(std::min(at + 1, text.size()));
  }
  if (text.starts_with('\n')) text.remove_prefix(1);
  return job;
}

// Unlike a response file it has comments, and names other files from its own folder.
void addConfigFile(const std::filesystem::path& file, int depth, Command& words) {
  constexpr int kMaxDepth = 8;
  std::error_code missing;
  if (depth > kMaxDepth || !std::filesystem::is_regular_file(file, missing)) return;
  const std::string text = readFile(file).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "#")) continue;
    for (const std::string& word : splitWords(std::string(line))) {
      words.push_back(word);
      absl::string_view name = word;
      if (absl::ConsumePrefix(&name, "@") || absl::ConsumePrefix(&name, "--config=")) {
        absl::ConsumePrefix(&name, "<CFGDIR>/");
        addConfigFile(file.parent_path() / std::string(name), depth + 1, words);
      }
    }
  }
}

// The driver acts on some of their words itself, so its jobs do not show them all.
void addConfigFiles(const std::string& printed, Command& words) {
  for (absl::string_view line : absl::StrSplit(printed, '\n')) {
    if (absl::ConsumePrefix(&line, "Configuration file: "))
      addConfigFile(std::string(line), 0, words);
  }
}

bool isCompile(const Command& job) { return job.size() > 1 && job[1] == "-cc1"; }

bool isDeviceCompile(const Command& job) {
  return isCompile(job) && (has(job, "-fcuda-is-device") || has(job, "-fopenmp-is-device") ||
                            has(job, "-fopenmp-is-target-device"));
}

bool isLink(const Command& job) {
  const std::string program = programOf(job);
  return program == "ld" || program.starts_with("ld.") || program.ends_with("-ld") ||
         program == "clang-linker-wrapper";
}

bool isBundler(const Command& job) {
  return programOf(job) == "fatbinary" || programOf(job).starts_with("clang-offload-bundler");
}

std::string outputOf(const Command& job) {
  for (const char* flag : {"-o", "--output-file", "--create"}) {
    if (has(job, flag)) return valueOf(job, flag);
  }
  constexpr auto kJoined = std::to_array<std::string_view>({"-output=", "-outputs="});
  const std::string joined = wordStarting(job, kJoined);
  return joined.substr(joined.find('=') + 1);
}

absl::Status checkKind(const std::vector<Command>& jobs, const Command& words) {
  if (!jobs.empty() && isLink(jobs.back()) && !has(words, "-c")) {
    return runLocally(kLink, "the command links");
  }
  const auto device = std::ranges::find_if(jobs, isDeviceCompile);
  const auto generatesNothing = [](const Command& job) {
    return has(job, "-E") || has(job, "-Eonly") || has(job, "-fsyntax-only");
  };
  if (device == jobs.end() || std::ranges::all_of(jobs, [&](const Command& job) {
        return !isDeviceCompile(job) || generatesNothing(job);
      })) {
    return runLocally(kNoDeviceCode, "the command generates no device code");
  }
  // What these print is about one run.
  constexpr auto kOfOneRun =
      std::to_array<std::string_view>({"-fproc-stat-report", "-gen-reproducer", "-ftime-report"});
  std::string flag = wordStarting(words, kOfOneRun);
  if (has(words, "-time")) flag = "-time";
  if (std::ranges::count(words, "-###") > 1) flag = "-###";
  if (std::ranges::any_of(jobs, [](const Command& job) { return job.back() == "-"; })) flag = "-";
  return flag.empty() ? absl::OkStatus() : runLocallyFor(flag);
}

// The driver names each temporary file STEM-XXXXXX.EXTENSION, with six random digits.
std::string withoutChance(std::string word, const std::string& folder) {
  constexpr size_t kDigits = 6;
  if (absl::StrReplaceAll({{folder, ""}}, &word) == 0) return word;
  for (size_t at = word.find('-'); at != std::string::npos; at = word.find('-', at + 1)) {
    const std::string digits = word.substr(at + 1, kDigits);
    if (digits.size() == kDigits && std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      word.erase(at + 1, kDigits);
    }
  }
  return word;
}

HiddenPaths hiddenPathsOf(const std::vector<Command>& jobs, bool whole, const Places& places) {
  constexpr auto kDebug = std::to_array<std::string_view>({"-debug-info-kind="});
  constexpr auto kDebugMap = std::to_array<std::string_view>({"-fdebug-prefix-map="});
  constexpr auto kMacroMap = std::to_array<std::string_view>({"-fmacro-prefix-map="});
  constexpr auto kRecords =
      std::to_array<std::string_view>({"-fcoverage-mapping", "-coverage-", "-dwarf-debug-flags",
                                       "-record-command-line", "--compress-debug-sections"});
  // These put the source's path into bitcode, a hash or compressed names.
  constexpr auto kEncodes =
      std::to_array<std::string_view>({"-flto", "-fembed-bitcode", "-ffat-lto",
                                       "-fprofile-instrument", "-funique-internal-linkage-names"});
  HiddenPaths most = HiddenPaths::kNever;
  for (const Command& job : jobs) {
    const auto definesPlace = [&](const std::string& previous, const std::string& word) {
      return (previous == "-D" || word.starts_with("-D")) && places.areMentionedIn(word);
    };
    if ((!wordStarting(job, kDebug).empty() && !mapsPlaces(job, kDebugMap, places)) ||
        !wordStarting(job, kRecords).empty() ||
        std::ranges::adjacent_find(job, definesPlace) != job.end()) {
      return HiddenPaths::kAlways;
    }
    if (whole || !wordStarting(job, kEncodes).empty()) {
      most = HiddenPaths::kWithFullPaths;
    } else if (isCompile(job) && !mapsPlaces(job, kMacroMap, places)) {
      most = std::max(most, HiddenPaths::kWithFileMacros);
    }
  }
  return most;
}

// Empty if the jobs have the usual shape.
std::string whyWhole(std::span<const Command> jobs, const Command& words,
                     const std::string& folder) {
  // The driver acts on these itself, or writes its own words into the object.
  constexpr auto kForTheDriver = std::to_array<std::string_view>({"-MJ", "-gen-cdb-fragment-path"});
  constexpr auto kInJobs = std::to_array<std::string_view>(
      {"-fgpu-rdc", "-dwarf-debug-flags", "-record-command-line", "-fopenmp-is-"});
  // With these, each compile writes the same file in turn.
  constexpr auto kOneFile = std::to_array<std::string_view>(
      {"-stack-usage-file", "-serialize-diagnostic-file", "-diagnostic-log-file",
       "-header-include-file", "-stats-file", "-dependency-dot", "-coverage-notes-file"});
  std::string flag = wordStarting(words, kForTheDriver);
  for (const Command& job : jobs) {
    if (flag.empty() && isDeviceCompile(job)) flag = wordStarting(job, kOneFile);
    if (flag.empty()) flag = has(job, "-v") && isCompile(job) ? "-v" : wordStarting(job, kInJobs);
    if (&job != &jobs.back() && !outputOf(job).starts_with(folder)) {
      return "the command keeps its temporary files, or has several outputs";
    }
  }
  if (!flag.empty()) return "the command has " + flag;
  for (; jobs.size() >= 2 && isDeviceCompile(jobs[0]); jobs = jobs.subspan(2)) {
    const bool nvidia = has(jobs[1], "--gpu-name");
    if ((!nvidia && !has(jobs[1], "-shared")) || !has(jobs[1], outputOf(jobs[0])) ||
        !has(jobs[0], nvidia ? "-S" : "-emit-obj")) {
      break;
    }
  }
  if (!jobs.empty() && isBundler(jobs.front())) jobs = jobs.subspan(1);
  const bool only_host =
      jobs.size() == 1 && isCompile(jobs.front()) && has(jobs.front(), "-fcuda-include-gpubinary");
  return jobs.empty() || only_host ? ""
                                   : "the device code does not become a binary in the usual way";
}

void rename(std::vector<Command>& jobs, const std::string from, const std::string& to) {
  for (Command& job : jobs) {
    for (std::string& word : job) absl::StrReplaceAll({{from, to}}, &word);
  }
}

// Older drivers have each compile write the dependency file in turn. Ours end in any order.
void keepLastRules(std::vector<Command>& jobs, const std::filesystem::path& folder) {
  std::set<std::string> written;
  for (size_t at = jobs.size(); at-- > 0;) {
    if (!written.insert(valueOf(jobs[at], "-dependency-file")).second) {
      setValue(jobs[at], "-dependency-file", folder / (std::to_string(at) + ".d"));
    }
  }
}

// The driver's ID for the translation unit is a hash of paths. Without -fgpu-rdc nothing ties the
// two sides' IDs together, so each gets one that is the same in every checkout.
void addSteps(std::vector<Command> jobs, bool own_id, const std::filesystem::path& folder,
              const Places& places, Plan& plan) {
  keepLastRules(jobs, folder);
  std::vector<std::string> binaries;
  size_t next = 0;
  const auto add = [&](Steps steps) {
    for (Step& step : steps) {
      step.rank += static_cast<int>(next);
      plan.steps.push_back(std::move(step));
    }
  };
  for (; next + 1 < jobs.size() && isDeviceCompile(jobs[next]); next += 2) {
    const std::filesystem::path chip = folder / ("chip" + std::to_string(next / 2));
    std::error_code shows_later;
    std::filesystem::create_directory(chip, shows_later);
    rename(jobs, outputOf(jobs[next]), chip / (has(jobs[next], "-S") ? "code.s" : "code.o"));
    if (next + 2 < jobs.size()) {
      rename(jobs, outputOf(jobs[next + 1]), chip / "binary");
      binaries.push_back(chip / "binary");
    }
    if (!own_id) {
      setUnitIdWord(jobs[next], std::string(kUnitIdFlag) + valueOf(jobs[next], "-main-file-name"));
    }
    add(deviceSteps(jobs[next], jobs[next + 1], next + 2 < jobs.size() ? binaries.back() : ""));
  }
  const std::string bundle = folder / "bundle";
  if (next < jobs.size() && isBundler(jobs[next])) {
    if (next + 1 < jobs.size()) rename(jobs, outputOf(jobs[next]), bundle);
    add(bundleSteps(jobs[next], binaries, bundle));
    ++next;
  }
  if (next < jobs.size()) add(hostSteps(jobs[next], own_id, places));
  plan.shows_path = [binaries](const Places& roots) {
    return std::ranges::any_of(binaries, [&](const std::string& binary) {
      return roots.areMentionedIn(readFile(binary).value_or(""));
    });
  };
}

}  // namespace

bool isClangsAnswer(std::string_view printed) {
  return printed.find(kVersion) != std::string_view::npos ||
         printed.find(R"(" "-cc1" ")") != std::string_view::npos;
}

std::vector<Command> takeClangJobs(std::string& printed) {
  constexpr auto kPreamble = std::to_array<std::string_view>(
      {"Target: ", "Thread model: ", "InstalledDir: ", "Build config: ", "Configuration file: ",
       "System configuration file directory: ", "User configuration file directory: ",
       " (in-process)"});
  std::vector<Command> jobs;
  std::string rest;
  std::string previous;
  for (std::string_view text = printed; !text.empty();) {
    if (text.starts_with(" \"")) {
      jobs.push_back(takeJob(text));
      continue;
    }
    const std::string_view line = takeWholeLine(text);
    // However a vendor words the version, it is the line before the target.
    if (line.starts_with(kPreamble.front())) rest.resize(rest.size() - previous.size());
    previous = startsWithAny(line, kPreamble) ? "" : line;
    rest += previous;
  }
  printed = std::move(rest);
  return jobs;
}

absl::StatusOr<Plan> planClang(const Answer& answer, const Places& places) {
  Plan plan;
  plan.messages = answer.printed;
  std::vector<Command> jobs = takeClangJobs(plan.messages.standard_error);
  const bool redirected = jobs.empty();
  if (redirected) jobs = takeClangJobs(plan.messages.standard_output);
  // Before version 17, the status does not show it.
  if (plan.messages.standard_error.find(" error: ") != std::string::npos) {
    return runLocally(kDiagnostics, "the compiler's driver refuses the command");
  }
  Command words = answer.words;
  const auto compile = std::ranges::find_if(jobs, isCompile);
  if (compile != jobs.end()) {
    plan.why_whole = adoptDriver(compile->front(), answer, words, plan);
  }
  addConfigFiles(answer.printed.standard_error, words);
  if (absl::Status status = checkKind(jobs, words); !status.ok()) return status;
  if (redirected) plan.why_whole = "a wrapper redirects the compiler's messages";
  if (plan.why_whole.empty()) plan.why_whole = whyWhole(jobs, words, answer.folder);

  plan.source = compile->back();
  plan.output = outputOf(jobs.back());
  const bool own_id = !unitIdWordOf(words).empty();
  plan.essence = words;
  for (const Command& job : jobs) {
    if (has(job, "-dependency-file")) plan.dependency_file = valueOf(job, "-dependency-file");
    for (const std::string& word : job) {
      if (!word.starts_with(kUnitIdFlag))
        plan.essence.push_back(withoutChance(word, answer.folder));
    }
  }
  plan.hidden_paths = hiddenPathsOf(jobs, !plan.why_whole.empty(), places);
  if (plan.why_whole.empty()) addSteps(std::move(jobs), own_id, answer.folder, places, plan);
  return plan;
}

}  // namespace passmill::launcher
