#include "client/launcher/run/trace.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "client/launcher/cache/variables.h"
#include "client/launcher/run/linked_headers.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

// Most lookups of a header fail for the same few folders, which are then all that a hit must check.
class MissingFolders {
 public:
  // The shortest start of the path that is missing, or the path itself.
  std::string_view shorten(std::string_view path) {
    const size_t slash = path.rfind('/');
    if (slash == 0 || slash == std::string_view::npos) return path;
    const std::string folder(path.substr(0, slash));
    const auto [known, first] = missing_.try_emplace(folder);
    if (first) known->second = access(folder.c_str(), F_OK) != 0;
    return known->second ? shorten(path.substr(0, slash)) : path;
  }

 private:
  absl::flat_hash_map<std::string, bool> missing_;
};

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

// The loader's cache may lead to another file of such a name, while the one that was read stays.
void addLibraries(Trace& trace) {
  std::set<std::string> names;
  for (const auto& [question, path] : trace.questions) {
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    if (question == Fact::QUESTION_CONTENTS && name.starts_with("lib") &&
        name.find(".so") != std::string_view::npos) {
      names.emplace(name);
    }
  }
  for (const std::string& name : names) trace.questions.emplace(Fact::QUESTION_LIBRARY, name);
}

}  // namespace

void Trace::merge(Trace other) {
  questions.merge(other.questions);
  scripts.merge(other.scripts);
  changed.merge(other.changed);
  if (doubt.empty()) doubt = std::move(other.doubt);
  if (other.resolves_headers_since) {
    resolves_headers_since = std::min(*other.resolves_headers_since,
                                      resolves_headers_since.value_or(Time(INT64_MAX, 0)));
  }
}

absl::StatusOr<Facts> settle(Trace trace, Inspector& inspector) {
  addLinkedHeaders(trace);
  addLibraries(trace);
  if (!trace.doubt.empty()) return absl::FailedPreconditionError(trace.doubt);
  Facts facts;
  MissingFolders missing_folders;
  // One program may spell an output otherwise than another.
  const auto inFull = [&](const std::filesystem::path& path) {
    return (inspector.places().workingFolder() / path).lexically_normal();
  };
  std::multimap<std::string, std::filesystem::path, std::less<>> outputs_by_name;
  for (const std::filesystem::path output : trace.changed) {
    outputs_by_name.emplace(output.filename(), inFull(output));
  }
  const auto isOutput = [&](std::string_view path) {
    const auto [first, last] = outputs_by_name.equal_range(path.substr(path.rfind('/') + 1));
    return std::any_of(first, last, [&](const auto& one) { return one.second == inFull(path); });
  };
  for (const auto& [question, path] : trace.questions) {
    const bool about_contents = question == Fact::QUESTION_CONTENTS;
    if (trace.changed.contains(path) || (!about_contents && isOutput(path))) continue;
    if (question != Fact::QUESTION_NAMES && inspector.places().areBelow(path)) continue;
    if (question == Fact::QUESTION_KIND &&
        trace.questions.contains(std::pair(Fact::QUESTION_CONTENTS, path))) {
      continue;
    }
    absl::StatusOr<Fact> fact = inspector.settle(question, path);
    if (!fact.ok()) return fact.status();
    // It has not changed since it was first read, so it was written before that.
    if (isOutput(path)) continue;
    // If it becomes a link, the file that is opened through it shows that.
    if (question == Fact::QUESTION_LINK && fact->answer().empty()) continue;
    if (isMissing(*fact) && (about_contents || question == Fact::QUESTION_KIND)) {
      fact->set_question(Fact::QUESTION_KIND);
      fact->set_subject(inspector.places().hide(missing_folders.shorten(path)));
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
