#include "client/launcher/preamble/directives.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <optional>

#include "support/lines.h"

namespace passmill::launcher {
namespace {

constexpr size_t kMaxBytes = 32 << 10;
constexpr size_t kMaxDirectives = 256;
constexpr std::string_view kBlanks = " \t";

// The start of the text, with continued lines joined. It ends before a trigraph, a lone carriage
// return, or a backslash and blanks, which may all end a line or continue one.
std::string spliced(std::string_view text) {
  if (constexpr std::string_view kMark = "\xEF\xBB\xBF"; text.starts_with(kMark)) {
    text.remove_prefix(kMark.size());
  }
  std::string joined(text.substr(0, kMaxBytes));
  if (text.size() <= kMaxBytes) joined += '\n';
  absl::StrReplaceAll({{"\\\r\n", ""}, {"\\\n", ""}, {"\r\n", "\n"}}, &joined);
  size_t end = std::min({joined.find("?\?/"), joined.find('\r'), joined.find('\0'), joined.size()});
  for (size_t at = joined.find('\\'); at < end; at = joined.find('\\', at + 1)) {
    const size_t next = joined.find_first_not_of(" \t\f\v", at + 1);
    if (next != kNone && joined[next] == '\n') end = at;
  }
  joined.resize(end);
  return joined;
}

// Of the quoted text at the start of `text`. Zero if it does not end on this line.
size_t quotedLength(std::string_view text, char close, bool escapes) {
  for (size_t at = 1; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == close) return at + 1;
    if (escapes && text[at] == '\\') ++at;
  }
  return 0;
}

std::string_view withoutBlanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

Directive parse(std::string_view line) {
  line = withoutBlanks(withoutBlanks(line).substr(1));
  const std::string_view name = identifierAt(line);
  return {std::string(name), std::string(withoutBlanks(line.substr(name.size())))};
}

// Of the literal, header name or single character that follows `line`. Zero if that is not certain.
size_t pieceLength(std::string_view text, const std::string& line) {
  const char first = text.front();
  if (first != '"' && first != '\'' && first != '<') return 1;
  if (line.find('#') != kNone && parse(line).name == "include")
    return quotedLength(text, first == '<' ? '>' : first, /*escapes=*/false);
  if (first == '<') return 1;
  // A raw string, or a number with separators.
  if (!line.empty() && isInIdentifier(line.back())) return 0;
  return quotedLength(text, first, /*escapes=*/true);
}

// With a space for each comment. Nothing, if its end is not certain.
std::optional<std::string> takeLogicalLine(std::string_view& text) {
  std::string line;
  while (!text.empty() && text.front() != '\n') {
    if (text.starts_with("//") || text.starts_with("/*")) {
      const bool block = text[1] == '*';
      const size_t end = block ? text.find("*/", 2) : text.find('\n');
      if (end == kNone) return std::nullopt;
      text.remove_prefix(block ? end + 2 : end);
      line += ' ';
      continue;
    }
    const size_t length = pieceLength(text, line);
    if (length == 0) return std::nullopt;
    line += text.substr(0, length);
    text.remove_prefix(length);
  }
  if (text.empty()) return std::nullopt;
  text.remove_prefix(1);
  return line;
}

}  // namespace

bool isInIdentifier(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return absl::ascii_isalnum(byte) || c == '_' || c == '$' || byte >= 0x80;
}

std::string_view identifierAt(std::string_view text) {
  return text.substr(0, std::ranges::find_if_not(text, isInIdentifier) - text.begin());
}

std::vector<Directive> leadingDirectives(std::string_view text) {
  const std::string start = spliced(text);
  std::string_view rest = start;
  std::vector<Directive> directives;
  while (directives.size() < kMaxDirectives) {
    const std::optional<std::string> line = takeLogicalLine(rest);
    if (!line) break;
    const std::string_view words = withoutBlanks(*line);
    if (words.empty()) continue;
    if (!words.starts_with('#')) break;
    directives.push_back(parse(words));
  }
  return directives;
}

}  // namespace passmill::launcher
