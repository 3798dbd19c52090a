#include "client/launcher/cache/outputs.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// What the files that a command read show.
struct Reading {
  bool names_place = false;
  bool by_full_paths = false;
  bool asks_own_name = false;
};

// The system's files, and a toolchain's programs and libraries.
bool knowsNoCheckout(const std::string& path) {
  // A wrapper that someone compiled is smaller.
  constexpr uintmax_t kLargeBytes = 256 << 10;
  constexpr std::string_view kElf = "\177ELF";
  constexpr auto kSystem = std::to_array<std::string_view>({"/usr/", "/lib/", "/lib64/"});
  std::error_code missing;
  return startsWithAny(path, kSystem) ||
         (fs::file_size(path, missing) > kLargeBytes && readFile(path, kElf.size()) == kElf);
}

Reading readInputs(const Facts& facts, const Places& places) {
  constexpr std::array kOwnNames = {"__FILE__", "__BASE_FILE__", "__builtin_FILE",
                                    "source_location"};
  Reading reading;
  for (const Fact& fact : facts.facts()) {
    const std::string path = places.reveal(fact.subject());
    if (fact.question() == Fact::QUESTION_LINK) {
      reading.names_place |= places.areMentionedIn(fact.answer());
    }
    const bool by_full_path = places.contain(path);
    if (fact.question() != Fact::QUESTION_CONTENTS || (!by_full_path && knowsNoCheckout(path)))
      continue;
    const std::string text = readFile(path).value_or("");
    // A script may pass on a piece of that path, such as its last name, which no search would find.
    reading.names_place |= places.areMentionedIn(text) || text.starts_with("#!");
    reading.by_full_paths |= by_full_path;
    reading.asks_own_name |= (by_full_path || !path.starts_with('/')) &&
                             std::ranges::any_of(kOwnNames, [&](const char* name) {
                               return text.find(name) != std::string::npos;
                             });
  }
  return reading;
}

bool mayHidePath(HiddenPaths when, const Reading& reading) {
  return when == HiddenPaths::kAlways ||
         (reading.by_full_paths &&
          (when == HiddenPaths::kWithFullPaths ||
           (when == HiddenPaths::kWithFileMacros && reading.asks_own_name)));
}

// What was written to it cannot be read back.
bool isStream(const std::string& name) {
  constexpr auto kDescriptors =
      std::to_array<std::string_view>({"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"});
  std::error_code missing;
  return startsWithAny(name, kDescriptors) || fs::is_other(name, missing);
}

// -ffile-prefix-map=/home=/x leaves the rest of a checkout's path, which no search for it finds.
bool mapsPartOfPlace(const Command& words, const Places& places) {
  constexpr std::string_view kMap = "-prefix-map=";
  return std::ranges::any_of(words, [&](const std::string& word) {
    const size_t at = word.find(kMap);
    if (at == std::string::npos) return false;
    const size_t old = at + kMap.size();
    return places.goOnAfter(word.substr(old, word.find('=', old) - old));
  });
}

absl::Status addFact(Facts& facts, Fact::Question question, Inspector& inspector) {
  absl::StatusOr<Fact> fact = inspector.settle(question, "");
  if (!fact.ok()) return fact.status();
  *facts.add_facts() = *std::move(fact);
  tidy(facts);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Remembered> gatherResult(const Plan& plan, Execution execution,
                                        Inspector& inspector) {
  if (!execution.facts.ok()) return execution.facts.status();
  const Places& places = inspector.places();
  Remembered result{.facts = *std::move(execution.facts), .product = {}};
  tidy(result.facts);
  // A step may have ended, or come from the cache, before a file changed that a later one read.
  for (Fact& fact : *result.facts.mutable_facts()) {
    if (!inspector.confirm(fact)) {
      return absl::AbortedError(describeChange(fact, places) + " during the compile");
    }
  }
  std::vector<std::string> files(execution.trace.changed.begin(), execution.trace.changed.end());
  const absl::StatusOr<Facts> traced = settle(std::move(execution.trace), inspector);
  if (!traced.ok()) return traced.status();
  result.facts.MergeFrom(*traced);
  tidy(result.facts);
  const Reading reading = readInputs(result.facts, places);
  bool tied = reading.names_place || (plan.wrapped && !plan.why_whole.empty()) ||
              mayHidePath(plan.hidden_paths, reading) || mapsPartOfPlace(plan.essence, places) ||
              plan.shows_path(places);

  // The main output is last, so that a build tool which sees it finds the others too.
  for (const std::string& declared : {plan.dependency_file, plan.output}) {
    std::erase(files, declared);
    if (declared == "-" || declared == "/dev/null") continue;
    if (isStream(declared)) return absl::FailedPreconditionError(declared + " is not a plain file");
    files.push_back(declared);
  }
  for (const std::string& name : files) {
    if (std::error_code error; !fs::is_regular_file(name, error)) continue;
    absl::StatusOr<std::string> contents = readWorkFile(name);
    if (!contents.ok()) return contents.status();
    Product::File& file = *result.product.add_files();
    file.set_name(places.hide(name));
    file.set_rules(name == plan.dependency_file);
    file.set_executable(access(name.c_str(), X_OK) == 0);
    file.set_contents(file.rules() ? places.forMake().hide(*contents) : *std::move(contents));
    tied = tied || places.areMentionedIn(file.contents());
  }
  for (const StepReport& step : execution.steps) {
    (*result.product.mutable_seconds())[step.name] += step.cost_seconds;
  }
  // Standard output may be the compiled code itself.
  tied = tied || places.areMentionedIn(execution.messages.standard_output);
  result.product.set_standard_output(execution.messages.standard_output);
  result.product.set_standard_error(places.hide(execution.messages.standard_error));
  tied = tied || places.areMentionedIn(result.product.standard_error());

  absl::Status added;
  if (tied) added.Update(addFact(result.facts, Fact::QUESTION_PLACE, inspector));
  if (!execution.messages.empty()) {
    added.Update(addFact(result.facts, Fact::QUESTION_TERMINAL, inspector));
  }
  if (!added.ok()) return added;
  return result;
}

absl::StatusOr<Facts> factsOfAnswer(const Command& command, const Trace& question, bool wrapped,
                                    Inspector& inspector) {
  const Places& places = inspector.places();
  const auto inFull = [&](const std::string& path) {
    return (fs::path(places.workingFolder()) / path).lexically_normal();
  };
  // These first: the trace's facts then show that the files are still what the driver read.
  Facts facts;
  std::set<fs::path> response_files;
  for (const std::string& file : wrapped ? Command() : responseFilesIn(command)) {
    absl::StatusOr<Fact> fact = inspector.settle(Fact::QUESTION_ARGUMENTS, file);
    if (!fact.ok()) return fact.status();
    *facts.add_facts() = *std::move(fact);
    response_files.insert(inFull(file));
  }
  const absl::StatusOr<Facts> traced = settle(question, inspector);
  if (!traced.ok()) return traced.status();
  for (const Fact& fact : traced->facts()) {
    if (fact.question() != Fact::QUESTION_CONTENTS ||
        !response_files.contains(inFull(places.reveal(fact.subject())))) {
      *facts.add_facts() = fact;
    }
  }
  if (wrapped || readInputs(facts, places).names_place) {
    if (absl::Status tied = addFact(facts, Fact::QUESTION_PLACE, inspector); !tied.ok())
      return tied;
  }
  return facts;
}

absl::StatusOr<Messages> replay(const Product& product, const Places& places) {
  for (const Product::File& file : product.files()) {
    const std::string name = places.reveal(file.name());
    absl::Status written =
        file.rules() ? writeOutput(name, rewrapClangRules(places.forMake().reveal(file.contents())))
                     : writeOutput(name, file.contents(), file.executable());
    if (!written.ok()) return written;
  }
  return Messages{product.standard_output(), places.reveal(product.standard_error())};
}

std::string rewrapClangRules(std::string_view rules) {
  constexpr size_t kColumns = 75;
  constexpr std::string_view kBreak = " \\\n ";
  // nvcc has a space before the colon, and a line for each file.
  const size_t colon = rules.find(": ");
  if (colon == std::string_view::npos || colon == 0 || rules[colon - 1] == ' ') {
    return std::string(rules);
  }
  std::string wrapped(rules.substr(0, colon + 1));
  size_t column = wrapped.size() - (wrapped.rfind('\n') + 1);
  rules.remove_prefix(colon + 1);
  while (rules.starts_with(' ')) {
    if (rules.starts_with(kBreak)) rules.remove_prefix(kBreak.size());
    size_t end = 1;
    size_t length = 0;
    for (; end < rules.size() && rules[end] != ' ' && rules[end] != '\n'; ++end, ++length) {
      // Escapes do not count.
      const std::string_view pair = rules.substr(end, 2);
      if (pair == "\\ " || pair == "\\#" || pair == "$$") ++end;
    }
    if (column + length + 3 > kColumns) {
      wrapped += kBreak;
      column = 2;
    }
    wrapped += rules.substr(0, end);
    column += length + 1;
    rules.remove_prefix(std::min(end, rules.size()));
  }
  return wrapped.append(rules);
}

}  // namespace passmill::launcher
