#include "client/launcher/dependencies.h"

#include <algorithm>
#include <set>
#include <vector>

namespace passmill::launcher {
namespace {

struct Rule {
  // As the file spells them, escapes included.
  std::vector<std::string> prerequisites;
  size_t end = 0;
};

Rule firstRule(const std::string& text) {
  Rule rule;
  std::string word;
  bool past_targets = false;
  const auto endWord = [&] {
    if (past_targets && !word.empty()) rule.prerequisites.push_back(word);
    past_targets |= word.ends_with(':');
    word.clear();
  };
  for (; rule.end < text.size() && text[rule.end] != '\n'; ++rule.end) {
    const char c = text[rule.end];
    if (c == '\\' && text[rule.end + 1] == ' ') {
      word += {c, text[++rule.end]};
    } else if (c == '\\' && text[rule.end + 1] == '\n') {
      ++rule.end;
    } else if (c == ' ') {
      endWord();
    } else {
      word += c;
    }
  }
  endWord();
  return rule;
}

}  // namespace

std::string mergeDependencies(std::string rules, std::span<const std::string> others, bool phony) {
  const Rule own = firstRule(rules);
  std::set<std::string> listed(own.prerequisites.begin(), own.prerequisites.end());
  std::string added;
  for (const std::string& other : others) {
    for (const std::string& file : firstRule(other).prerequisites) {
      if (!listed.insert(file).second) continue;
      added += " \\\n  " + file;
      if (phony) rules += file + ":\n";
    }
  }
  return rules.insert(own.end, added);
}

}  // namespace passmill::launcher
