#include "client/launcher/cache/keys.h"

#include <absl/strings/escaping.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "client/launcher/cache/variables.h"

namespace passmill::launcher {
namespace {

// A word that is no argument is "WHAT", this, and its value. No argument holds a null.
constexpr char kIs = '\0';

std::string named(const std::string& what, const std::string& value) { return what + kIs + value; }

Digest keyOfWords(const char* kind, Command fields, const Environment& environment,
                  const Places& places) {
  // Clang's driver gives its jobs the colours of the terminal.
  fields.insert(fields.end(),
                {named("folder", places.workingFolder()), std::to_string(isatty(STDERR_FILENO)),
                 mayPrecompile() ? "" : "plain"});
  fields.insert(fields.end(), environment.begin(), environment.end());
  for (std::string& field : fields) field = places.hide(field);
  return makeKey(kind, fields);
}

}  // namespace

Digest keyOfTyped(const Command& command, const Places& places) {
  Environment surroundings = allThatMayMatter(ownEnvironment());
  // For -march=native.
  surroundings.push_back(cpuIdentity());
  return keyOfWords("typed", command, surroundings, places);
}

Digest keyOfTypedAnywhere(const Command& command, const Places& places) {
  return keyOfWords("typed anywhere", command, readByDrivers(ownEnvironment()), places);
}

std::vector<std::string> contextOf(const Plan& plan) {
  std::vector<std::string> context;
  for (const std::string& assignment : readByCompilers(plan.environment)) {
    const size_t end = assignment.find('=');
    context.push_back(named('$' + assignment.substr(0, end), assignment.substr(end + 1)));
  }
  if (plan.steps.empty()) context.push_back(named("$PATH", variableIn(plan.environment, "PATH")));
  // GCC looks for it on the PATH.
  const std::vector<std::filesystem::path> assemblers = programsNamed("as", plan.environment);
  if (!assemblers.empty()) context.push_back(named("the assembler", assemblers.front()));
  if (std::ranges::any_of(plan.essence,
                          [](const auto& word) { return word.ends_with("=native"); })) {
    context.push_back(named("the CPU", cpuIdentity()));
  }
  return context;
}

absl::StatusOr<std::vector<std::string>> wordsOfPlan(const Plan& plan, const Trace& question,
                                                     Inspector& inspector) {
  std::vector<std::string> words = contextOf(plan);
  std::set<std::filesystem::path> programs;
  for (const Started& started : question.started) programs.insert(started.program);
  for (const std::filesystem::path& program : programs) {
    const absl::StatusOr<Fact> fact = inspector.settle(Fact::QUESTION_CONTENTS, program);
    if (!fact.ok()) return fact.status();
    if (isMissing(*fact)) return absl::NotFoundError(program.native() + " is gone");
    words.push_back(named(program, absl::BytesToHexString(fact->answer())));
  }
  if (!mayPrecompile()) words.push_back(named("$PASSMILL_PRECOMPILE", "0"));
  // Colours matter only to a result with messages, which has a fact about the terminal.
  const bool terminal = isatty(STDERR_FILENO) != 0;
  std::ranges::copy_if(plan.essence, std::back_inserter(words), [&](const std::string& word) {
    return !terminal || word != "-fcolor-diagnostics";
  });
  // The reason may depend on which outputs are already there.
  const std::string way = plan.steps.empty() ? "whole" : "in steps";
  words.insert(words.end(), {named("the working folder", inspector.places().workingFolder()),
                             named("the driver's output", plan.messages.standard_output),
                             named("the driver's warnings", plan.messages.standard_error),
                             named("the way to compile it", way)});
  for (std::string& word : words) word = inspector.places().hide(word);
  return words;
}

std::string explainNewKey(const std::vector<std::string>& words, const Plan& plan,
                          const Places& places, Shelf shelf) {
  const Digest key = makeKey("words", std::array{places.workingFolder(), plan.source, plan.output});
  cache::Words kept;
  const bool known = shelf.get(key, kept);
  const std::vector<std::string> before(kept.words().begin(), kept.words().end());
  kept.mutable_words()->Assign(words.begin(), words.end());
  shelf.put(key, kept);
  if (!known || before == words) return "it is not in the cache";
  const auto firstOnlyIn = [](const auto& these, const auto& others) -> std::optional<std::string> {
    const std::set<std::string> all(others.begin(), others.end());
    const auto found = std::ranges::find_if(these, [&](auto& word) { return !all.contains(word); });
    return found == these.end() ? std::nullopt : std::optional(*found);
  };
  const std::optional<std::string> added = firstOnlyIn(words, before);
  const std::optional<std::string> word = added ? added : firstOnlyIn(before, words);
  if (!word) return "the order of the arguments changed";
  const size_t end = word->find(kIs);
  if (end != std::string::npos) return places.reveal(word->substr(0, end)) + " changed";
  return "the argument " + places.reveal(*word) + (added ? " is new" : " is gone");
}

}  // namespace passmill::launcher
