#include "server/settings/config_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "support/text.h"

namespace passmill::server {
namespace {

bool isBlankOrComment(std::string_view text) {
  text = trimmed(text);
  return text.empty() || text.front() == '#' || text.front() == ';';
}

std::string_view withoutComment(std::string_view text) {
  // The '#' of "2# why" cannot be part of the value, as that of "/src/C# tools" can.
  const bool numeric = !text.empty() && absl::ascii_isdigit(text.front());
  for (size_t at = text.find_first_of("#;"); at != std::string_view::npos;
       at = text.find_first_of("#;", at + 1)) {
    const bool starts_word = at == 0 || absl::ascii_isblank(text[at - 1]);
    const bool ends_word = at + 1 == text.size() || absl::ascii_isblank(text[at + 1]);
    const bool follows_number = numeric && ends_word && text[at] == '#' && text.find('/') > at;
    if (starts_word || follows_number) return trimmed(text.substr(0, at));
  }
  return trimmed(text);
}

absl::StatusOr<std::string> valueIn(std::string_view text) {
  if (std::ranges::any_of(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; })) {
    return absl::InvalidArgumentError("has a control character");
  }
  text = trimmed(text);
  if (const std::optional<Quoted> quoted = splitQuoted(text)) {
    if (!quoted->rest) return absl::InvalidArgumentError("has a quote that is not closed");
    if (!isBlankOrComment(*quoted->rest)) {
      return absl::InvalidArgumentError("has text after its closing quote");
    }
    return std::string(quoted->inside);
  }
  text = withoutComment(text);
  if (text.ends_with('#') || text.find("# ") != std::string_view::npos ||
      text.find("#\t") != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "has a '#' that may start a comment: put a space before it, or the value in quotes");
  }
  // An IPv6 address starts with a bracket too, but ends with its port.
  if (text.starts_with('[') && text.ends_with(']')) {
    return absl::InvalidArgumentError("takes one value, not a list");
  }
  if (text.starts_with('=')) return absl::InvalidArgumentError("has a second '='");
  return std::string(text);
}

// Empty if nothing is wrong.
std::string addLine(std::string_view line, int number, const std::set<std::string>& lists,
                    std::map<std::string, ConfigValue>& values) {
  if (isBlankOrComment(line) ||
      absl::AsciiStrToLower(std::string(withoutComment(line))) == "[default]") {
    return "";
  }
  line = trimmed(line);
  const size_t equals = line.find('=');
  std::string key = absl::AsciiStrToLower(std::string(unquoted(trimmed(line.substr(0, equals)))));
  std::ranges::replace(key, '_', '-');
  if (equals == std::string_view::npos || !isMadeOf(key, "-.")) {
    const std::string word(line.substr(0, line.find_first_of(" \t:=")));
    return "expected KEY = VALUE" + (isMadeOf(word, "-_[]") ? ", at '" + word + "'" : "");
  }
  const absl::StatusOr<std::string> value = valueIn(line.substr(equals + 1));
  if (!value.ok()) return absl::StrCat(key, " ", value.status().message());
  ConfigValue& first = values.try_emplace(key, ConfigValue{*value, number}).first->second;
  if (first.line != number && lists.contains(key)) {
    first.text += ":" + *value;
    return "";
  }
  return first.text == *value ? "" : absl::StrCat(key, " has another value on line ", first.line);
}

}  // namespace

absl::StatusOr<std::map<std::string, ConfigValue>> parseConfig(std::string_view contents,
                                                               const std::set<std::string>& lists) {
  std::map<std::string, ConfigValue> values;
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(plainText(contents), '\n');
  for (const std::string& line : lines) {
    if (const std::string problem = addLine(line, ++number, lists, values); !problem.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("line ", number, ": ", problem));
    }
  }
  return values;
}

}  // namespace passmill::server
