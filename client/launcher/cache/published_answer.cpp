#include "client/launcher/cache/published_answer.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "client/launcher/cache/keys.h"
#include "client/launcher/cache/variables.h"
#include "support/environment.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// Empty for a program or a library.
std::string textIn(const std::string& file) {
  constexpr size_t kHeadBytes = 64;
  if (absl::StrContains(readFile(file, kHeadBytes).value_or(""), '\0')) return "";
  return readFile(file).value_or("");
}

// Whether a shell script can get at a variable that its text does not name, or at what the shell
// and the kernel know of the machine.
bool seesMoreThanFacts(const std::string& script) {
  constexpr std::array kWays = {"${!",     "${#",     "((",        "eval", "compgen",
                                "declare", "typeset", "export -p", "(set", "HOSTNAME",
                                "UID",     "/proc/",  "/sys/"};
  const std::string text = textIn(script);
  return std::ranges::any_of(kWays, [&](const char* way) { return absl::StrContains(text, way); });
}

// With `sh -c`, the script is an argument.
bool startsWithScriptFile(const Trace& question) {
  return !question.started.empty() &&
         std::ranges::any_of(question.started.front().arguments,
                             [&](const auto& word) { return question.scripts.contains(word); });
}

// Clang's answer has the CPU's name in place of the word, which may be in a configuration file.
bool asksForThisCpu(const Plan& plan, const Trace& question) {
  const auto isNative = [](const std::string& word) { return absl::StrContains(word, "native"); };
  return std::ranges::any_of(plan.essence, isNative) ||
         std::ranges::any_of(contextOf(plan), isNative) ||
         std::ranges::any_of(question.questions, [](const auto& asked) {
           return asked.first == Fact::QUESTION_CONTENTS &&
                  absl::StrContains(textIn(asked.second), "=native");
         });
}

// The folder as the PATH or a program may spell it, in one spelling.
fs::path asSearched(const fs::path& folder) {
  return ((folder.empty() ? "." : folder) / "").lexically_normal();
}

class Surroundings {
 public:
  Surroundings() {
    const std::string path = environmentVariable("PATH");
    for (const absl::string_view folder : absl::StrSplit(path, ':')) {
      on_path_.insert(asSearched(std::string(folder)));
    }
    // Then each program has a search path of its own.
    if (path.empty()) addVariable("PATH");
  }

  void addVariable(const std::string& name) { questions.emplace(Fact::QUESTION_VARIABLE, name); }

  void addPath(const fs::path& path) {
    if (on_path_.contains(asSearched(path.parent_path()))) {
      questions.emplace(Fact::QUESTION_PROGRAM, path.filename());
    } else {
      addIfInHome(path);
    }
    if (path.filename() != "nvcc.profile") return;
    for (const std::string& name : variablesNamedIn(readFile(path).value_or(""))) {
      if (name != "PATH") addVariable(name);
    }
  }

  void addWord(const std::string& word) {
    addIfInHome(word);
    // nvcc gives its commands to a shell.
    if (!absl::StrContains(word, '$')) return;
    for (const std::string& name : variablesNamedIn(word)) addVariable(name);
  }

  std::set<std::pair<Fact::Question, std::string>> questions;

 private:
  // Clang may have its configuration in ~/.config, and its modules in ~/.cache.
  void addIfInHome(const std::string& text) {
    if (absl::StrContains(text, home_ + "/.config/") ||
        absl::StrContains(text, home_ + "/.cache/clang")) {
      addVariable("HOME");
    }
  }

  const std::string home_ = environmentVariable("HOME");
  std::set<fs::path> on_path_;
};

}  // namespace

absl::StatusOr<Facts> factsForOtherMachines(const Plan& plan, const Trace& question,
                                            Inspector& inspector) {
  if (!plan.only_shells_before_driver || (plan.wrapped && !startsWithScriptFile(question)) ||
      std::ranges::any_of(question.scripts, seesMoreThanFacts)) {
    return absl::FailedPreconditionError("a wrapper may read any variable");
  }
  Surroundings surroundings;
  for (const auto& [kind, path] : question.questions) surroundings.addPath(path);
  for (const Step& step : plan.steps) {
    if (!step.command.empty()) surroundings.addPath(step.command.front());
  }
  for (const std::string& word : plan.essence) surroundings.addWord(word);
  // These are in the key of the result: see contextOf.
  surroundings.questions.emplace(Fact::QUESTION_PROGRAM, "as");
  if (plan.steps.empty()) surroundings.addVariable("PATH");
  if (asksForThisCpu(plan, question)) surroundings.questions.emplace(Fact::QUESTION_CPU, "");
  for (const std::string& script : question.scripts) {
    if (absl::StrContains(textIn(script), '~')) surroundings.addVariable("HOME");
  }
  // A script that the shell runs first.
  if (!question.scripts.empty()) surroundings.addVariable("BASH_ENV");

  Facts facts;
  for (const auto& [kind, subject] : surroundings.questions) {
    absl::StatusOr<Fact> fact = inspector.settle(kind, subject);
    if (!fact.ok()) return fact.status();
    *facts.add_facts() = *std::move(fact);
  }
  return facts;
}

}  // namespace passmill::launcher
