#include "client/launcher/preamble/dependencies.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <set>

#include "client/launcher/cache/outputs.h"

namespace passmill::launcher {
namespace {

constexpr std::string_view kColon = ": ";

// The prerequisites of the first rule, with their escapes.
std::vector<std::string> wordsOf(std::string_view rules) {
  rules.remove_prefix(std::min(rules.find(kColon), rules.size() - 1) + 1);
  std::vector<std::string> words(1);
  for (; !rules.empty() && rules.front() != '\n'; rules.remove_prefix(1)) {
    if (rules.starts_with("\\\n")) {
      rules.remove_prefix(1);
    } else if (rules.front() != ' ' || words.back().ends_with('\\')) {
      words.back() += rules.front();
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::string wordFor(std::string_view path) {
  while (path.starts_with("./")) path.remove_prefix(path.find_first_not_of('/', 1));
  return absl::StrReplaceAll(std::string(path), {{" ", "\\ "}, {"#", "\\#"}, {"$", "$$"}});
}

}  // namespace

void addDependencies(std::string_view rules, const std::string& marks, cache::Preamble& preamble) {
  const std::string mark = wordFor(marks);
  const std::vector<std::string> words = wordsOf(rules);
  cache::Words* current = preamble.add_dependencies();
  // The first is the prefix's own file.
  for (size_t at = 1; at < words.size(); ++at) {
    if (words[at].starts_with(mark)) {
      current = preamble.add_dependencies();
    } else {
      current->add_words(words[at]);
    }
  }
}

std::optional<size_t> itemThatReads(const std::string& header, const cache::Preamble& preamble) {
  const std::string word = wordFor(header);
  for (int at = 1; at < preamble.dependencies_size(); ++at) {
    if (std::ranges::count(preamble.dependencies(at).words(), word) > 0) return at - 1;
  }
  return std::nullopt;
}

std::optional<std::string> plainRules(std::string_view rules, const std::string& source,
                                      const Prefix& prefix, const cache::Preamble& preamble,
                                      bool phony_targets) {
  const std::vector<std::string> listed = wordsOf(rules);
  const auto own = std::ranges::find(listed, wordFor(source));
  if (own == listed.end() ||
      std::cmp_not_equal(preamble.dependencies_size(), prefix.items.size() + 1)) {
    return std::nullopt;
  }
  std::vector<std::string> words = {*own};
  for (size_t items = 0; const cache::Words& read : preamble.dependencies()) {
    words.insert(words.end(), read.words().begin(), read.words().end());
    for (const auto& [path, after] : prefix.entered) {
      if (after == items) words.push_back(wordFor(path));
    }
    ++items;
  }
  words.insert(words.end(), own, listed.end());

  std::string rule(rules.substr(0, rules.find(kColon) + 1));
  std::string phony;
  std::set<std::string_view> seen;
  for (const std::string& word : words) {
    if (!seen.insert(word).second) continue;
    rule.append(" ").append(word);
    if (phony_targets && seen.size() > 1) phony.append(word).append(":\n");
  }
  return rewrapClangRules(rule + '\n') + phony;
}

}  // namespace passmill::launcher
