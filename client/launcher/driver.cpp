#include "client/launcher/driver.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "client/launcher/local_runs.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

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

bool isPreamble(std::string_view line) {
  constexpr std::array kStarts = {"Target: ",       "Thread model: ",       "InstalledDir: ",
                                  "Build config: ", "Configuration file: ", " (in-process)"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return line.starts_with(start); });
}

// Only to look for flags, so quotes are simply dropped. A pipe is left for the compiler to read.
bool addWords(const std::string& word, Command& words, int depth = 0) {
  constexpr int kMaxDepth = 8;
  words.push_back(word);
  if (!word.starts_with('@')) return true;
  std::error_code error;
  if (!std::filesystem::exists(word.substr(1), error)) return true;
  if (depth == kMaxDepth || !std::filesystem::is_regular_file(word.substr(1), error)) return false;
  const std::string text = plainText(readFile(word.substr(1)).value_or(""));
  const Command inner = absl::StrSplit(text, absl::ByAnyChar(" \t\r\n\"'"), absl::SkipEmpty());
  return std::ranges::all_of(inner, [&](const auto& w) { return addWords(w, words, depth + 1); });
}

// The driver acts on these itself, so the jobs do not show them. "-" is standard input or output.
bool isForTheDriver(const std::string& word) {
  constexpr std::array kStarts = {"-MJ",
                                  "-gen-cdb-fragment-path",
                                  "-fproc-stat-report",
                                  "-gen-reproducer",
                                  "-save-temps",
                                  "--save-temps",
                                  "-ccc-",
                                  "-print-",
                                  "--print-",
                                  "--config"};
  return word == "-###" || word == "-time" || word == "-" || word == "-o-" ||
         std::ranges::any_of(kStarts, [&](const char* start) { return word.starts_with(start); });
}

bool wantsColour() {
  return isatty(STDERR_FILENO) != 0 && environmentVariable("NO_COLOR").empty() &&
         !environmentVariable("TERM").empty() && environmentVariable("TERM") != "dumb";
}

}  // namespace

DriverAnswer parseDriverOutput(std::string_view printed) {
  constexpr std::string_view kVersion = "clang version ";
  DriverAnswer answer;
  while (!printed.empty()) {
    if (printed.starts_with(" \"")) {
      answer.jobs.push_back(takeJob(printed));
      continue;
    }
    const std::string_view line =
        printed.substr(0, std::min(printed.find('\n'), printed.size() - 1) + 1);
    printed.remove_prefix(line.size());
    if (const size_t at = line.find(kVersion);
        at != std::string_view::npos && answer.clang_major == 0) {
      const std::string_view version = line.substr(at + kVersion.size());
      std::from_chars(version.begin(), version.end(), answer.clang_major);
    } else if (!isPreamble(line)) {
      answer.warnings += line;
    }
  }
  return answer;
}

absl::StatusOr<DriverAnswer> askDriver(const Command& command,
                                       const std::filesystem::path& folder) {
  // Another program might take -### for anything.
  const std::string program = programOf(command);
  if (program.find("clang") == std::string::npos && !program.starts_with("hipcc") &&
      program != "c++" && program != "cc") {
    return runLocally(kOtherCompiler, program + " is not Clang");
  }
  Command words;
  for (const std::string& word : command) {
    if (!addWords(word, words)) return runLocally(kUnknownFlag, word + " is not a plain file");
  }
  if (const auto flag = std::ranges::find_if(words, isForTheDriver); flag != words.end()) {
    return runLocally(kUnknownFlag, "'" + *flag + "' needs Clang's own driver");
  }

  Command question = command;
  question.insert(question.begin() + 1, "-###");
  // The jobs write to a file, so they cannot tell.
  if (wantsColour()) question.insert(question.begin() + 1, "-fcolor-diagnostics");
  const absl::StatusOr<std::string> printed =
      RunningCommand(question, std::array{"TMPDIR=" + folder.native()}).finish();
  if (!printed.ok()) return printed.status();
  DriverAnswer answer = parseDriverOutput(*printed);
  if (answer.clang_major == 0) return runLocally(kOtherCompiler, program + " is not Clang");
  answer.words = std::move(words);
  return answer;
}

}  // namespace passmill::launcher
