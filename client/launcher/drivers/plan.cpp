#include "client/launcher/drivers/plan.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "support/files.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// Response files can name each other many times over.
constexpr size_t kMaxWords = 1 << 20;
constexpr int kMaxDepth = 16;

// Those that a word names, for Clang or for nvcc.
std::vector<std::string> responseFilesOf(const std::string& previous, const std::string& word) {
  if (word.starts_with('@')) return {word.substr(1)};
  if (previous == "--options-file" || previous == "-optf") return absl::StrSplit(word, ',');
  if (word.starts_with("--options-file=") || word.starts_with("-optf=")) {
    return absl::StrSplit(word.substr(word.find('=') + 1), ',');
  }
  return {};
}

void addWords(const Command& command, int depth, Command& words) {
  std::string previous;
  for (const std::string& word : command) {
    words.push_back(word);
    for (const std::string& file : responseFilesOf(previous, word)) {
      if (std::error_code error;
          depth < kMaxDepth && words.size() < kMaxWords && fs::is_regular_file(file, error)) {
        addWords(splitWords(plainText(readFile(file).value_or(""))), depth + 1, words);
      }
    }
    previous = word;
  }
}

bool repeatsQuestion(const Answer& answer) {
  std::string all = answer.printed.standard_output + answer.printed.standard_error;
  // hipcc quotes it for the shell.
  std::erase(all, '\\');
  return all.find(answer.words.back()) != std::string::npos;
}

bool isShell(const Started& started) {
  const fs::path name = started.program.filename();
  return name == "sh" || name == "dash" || name == "bash";
}

// Clang's or nvcc's.
bool endsWithJob(std::string_view printed) {
  if (printed.ends_with('\n')) printed.remove_suffix(1);
  const std::string_view line = printed.substr(printed.rfind('\n') + 1);
  return line.starts_with(" \"") || line.starts_with("#$ ");
}

}  // namespace

Command splitWords(std::string_view text) {
  Command words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote == 0 && absl::ascii_isspace(static_cast<unsigned char>(c))) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

std::vector<std::string> responseFilesIn(const Command& command) {
  std::vector<std::string> files;
  for (size_t at = 1; at < command.size(); ++at) {
    std::ranges::move(responseFilesOf(command[at - 1], command[at]), std::back_inserter(files));
  }
  return files;
}

Command withResponseFiles(const Command& command) {
  Command words;
  addWords(command, 0, words);
  return words;
}

std::string adoptDriver(const fs::path& program, const Answer& answer, Command& words, Plan& plan) {
  const std::vector<Started>& started = answer.trace.started;
  std::error_code error;
  // Without a trace, only a compiler that was named itself is known to have no wrapper.
  if (started.empty()) {
    return fs::equivalent(answer.words.front(), program, error) ? ""
                                                                : "a wrapper runs the compiler";
  }
  const auto driver = std::find_if(started.rbegin(), started.rend(), [&](const Started& one) {
    return fs::equivalent(one.program, program, error);
  });
  if (driver == started.rend()) return "the compiler's jobs are another program's";
  plan.wrapped = &*driver != &started.front();
  plan.only_shells_before_driver = std::all_of(driver + 1, started.rend(), isShell);
  words = withResponseFiles(driver->arguments);
  plan.environment = driver->environment;
  const bool waits = !driver->ancestors.empty();
  if (waits) plan.fails_as_its_steps = false;
  if (driver->streams != started.front().streams)
    return "a wrapper redirects the compiler's messages";
  if (plan.wrapped && repeatsQuestion(answer)) return "a wrapper prints the command";
  if (!fs::equivalent(driver->folder, ".", error)) return "a wrapper changes the working folder";
  const bool only_children = std::all_of(started.rbegin(), driver, [&](const Started& later) {
    return std::ranges::count(later.ancestors, driver->process) > 0;
  });
  const auto runs = std::ranges::count_if(started, [&](const Started& one) {
    return one.program == driver->program && has(one.arguments, answer.words.back());
  });
  // What it does next may depend on an output, which the question has not made.
  const bool looks_afterwards = std::ranges::count(driver->ancestors, answer.trace.last_to_ask) > 0;
  const bool prints_afterwards = waits && !endsWithJob(answer.printed.standard_error);
  if (!only_children || runs > 1 || looks_afterwards || prints_afterwards)
    return "a wrapper does more than run the compiler";
  return answer.trace.changed.empty() ? "" : "the driver writes " + *answer.trace.changed.begin();
}

bool mapsPlaces(const Command& words, std::span<const std::string_view> flags,
                const Places& places) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    const size_t old = word.find('=') + 1;
    return startsWithAny(word, flags) &&
           places.areBelow(word.substr(old, word.find('=', old) - old));
  });
}

}  // namespace passmill::launcher
