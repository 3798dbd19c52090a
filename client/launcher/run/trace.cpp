#include "client/launcher/run/trace.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "client/launcher/cache/variables.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// Most lookups of a header fail for the same few folders, which are then all that a hit must check.
std::string firstMissingPart(fs::path path) {
  while (path.has_parent_path() && path.has_relative_path() &&
         access(path.parent_path().c_str(), F_OK) != 0) {
    path = path.parent_path();
  }
  return path;
}

std::set<std::string> variablesOfScripts(const Trace& trace) {
  constexpr size_t kMaxScriptBytes = 1 << 20;
  constexpr size_t kHeadBytes = 64;
  std::set<std::string> names;
  for (const std::string& script : trace.scripts) {
    if (readFile(script, kHeadBytes).value_or("").find('\0') != std::string::npos) continue;
    const std::string text = readFile(script, kMaxScriptBytes).value_or("");
    if (!text.empty()) names.merge(variablesNamedIn(text));
  }
  return names;
}

}  // namespace

absl::StatusOr<Facts> settle(const Trace& trace, Inspector& inspector) {
  if (!trace.doubt.empty()) return absl::FailedPreconditionError(trace.doubt);
  Facts facts;
  for (const auto& [question, path] : trace.questions) {
    if (trace.changed.contains(path)) continue;
    const bool about_contents = question == Fact::QUESTION_CONTENTS;
    if (question != Fact::QUESTION_NAMES && inspector.places().areBelow(path)) continue;
    if (question == Fact::QUESTION_KIND &&
        trace.questions.contains(std::pair(Fact::QUESTION_CONTENTS, path))) {
      continue;
    }
    absl::StatusOr<Fact> fact = inspector.settle(question, path);
    if (!fact.ok()) return fact.status();
    // If it becomes a link, the file that is opened through it shows that.
    if (question == Fact::QUESTION_LINK && fact->answer().empty()) continue;
    if (isMissing(*fact) && (about_contents || question == Fact::QUESTION_KIND)) {
      fact->set_question(Fact::QUESTION_KIND);
      fact->set_subject(inspector.places().hide(firstMissingPart(path)));
    }
    *facts.add_facts() = *std::move(fact);
  }
  for (const std::string& name : variablesOfScripts(trace)) {
    absl::StatusOr<Fact> fact = inspector.settle(Fact::QUESTION_VARIABLE, name);
    if (!fact.ok()) return fact.status();
    *facts.add_facts() = *std::move(fact);
  }
  tidy(facts);
  return facts;
}

void tidy(Facts& facts) {
  const auto order = [](const Fact& fact) {
    return std::tuple(fact.subject().starts_with('/'), std::string_view(fact.subject()),
                      fact.question(), std::string_view(fact.answer()));
  };
  auto& list = *facts.mutable_facts();
  std::sort(list.pointer_begin(), list.pointer_end(),
            [&](const Fact* a, const Fact* b) { return order(*a) < order(*b); });
  list.erase(std::unique(list.begin(), list.end(),
                         [&](const Fact& a, const Fact& b) { return order(a) == order(b); }),
             list.end());
}

}  // namespace passmill::launcher
