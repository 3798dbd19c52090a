#include "client/launcher/preamble/macros.h"

#include <algorithm>
#include <vector>

#include "client/launcher/preamble/directives.h"
#include "client/launcher/preamble/survey.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

constexpr std::string_view kDefine = "#define ";

std::string_view after(std::string_view text, std::string_view skipped) {
  return text.substr(std::min(text.find_first_not_of(skipped), text.size()));
}

}  // namespace

MacroNames operandsOf(std::string_view pragma, std::string_view text) {
  // A backslash continues the line, or escapes the quote inside _Pragma.
  constexpr std::string_view kGap = " \t\r\n\\";
  MacroNames names;
  for (size_t at = text.find(pragma); at != kNone; at = text.find(pragma, at + 1)) {
    std::string_view rest = after(text.substr(at + pragma.size()), kGap);
    if (!rest.starts_with('(') && !rest.starts_with("/*")) continue;
    rest = after(rest.substr(1), kGap);
    names.emplace(rest.starts_with('"') ? identifierAt(rest.substr(1)) : "");
  }
  return names;
}

bool mayPop(std::string_view text, const MacroNames& pushed) {
  return !pushed.empty() &&
         std::ranges::any_of(operandsOf("pop_macro", text), [&](const std::string& name) {
           return name.empty() || pushed.contains(name) || pushed.contains("");
         });
}

std::string popsOf(const MacroNames& macros) {
  std::string text = "#pragma clang diagnostic warning \"-Wignored-pragmas\"\n";
  for (const std::string& name : macros) {
    if (!name.empty()) text += "#pragma pop_macro(\"" + name + "\")\n";
  }
  return text;
}

MacroNames pushedAmong(MacroNames macros, std::string_view messages) {
  std::erase_if(macros, [&](const std::string& name) {
    return messages.find("could not pop '" + name + '\'') != kNone;
  });
  return macros;
}

MacroNames markedIn(std::string_view text) {
  MacroNames names;
  for (const std::string_view pragma :
       {"clang deprecated", "clang final", "clang restrict_expansion"}) {
    for (size_t at = text.find(pragma); at != kNone; at = text.find(pragma, at + 1))
      names.emplace(identifierAt(after(text.substr(at + pragma.size()), " \t(")));
  }
  return names;
}

std::string definitionsIn(std::string_view preprocessed) {
  std::string definitions;
  while (!preprocessed.empty()) {
    const std::string_view line = takeLine(preprocessed);
    if (line.starts_with(kDefine)) definitions.append(line) += '\n';
  }
  return definitions;
}

MacroNames withUsers(MacroNames macros, std::string_view definitions) {
  macros.erase("");
  for (std::vector<std::string> waiting(macros.begin(), macros.end()); !waiting.empty();) {
    const std::string used = std::move(waiting.back());
    waiting.pop_back();
    for (size_t at = definitions.find(used); at != kNone; at = definitions.find(used, at)) {
      // Without a line break before it, this wraps around to the start.
      const size_t start = definitions.rfind('\n', at) + 1;
      at = definitions.find('\n', at);
      const std::string_view line = definitions.substr(start, at - start).substr(kDefine.size());
      const std::string user(identifierAt(line));
      if (mentions(line, used) && macros.insert(user).second) waiting.push_back(user);
    }
  }
  return macros;
}

}  // namespace passmill::launcher
