#include "storage/s3/aws_file.h"

#include <absl/strings/ascii.h>

#include "support/lines.h"
#include "support/text.h"

namespace passmill::storage {
namespace {

std::string_view beforeComment(std::string_view line) {
  for (size_t at = line.find_first_of("#;"); at != kNone; at = line.find_first_of("#;", at + 1)) {
    if (at == 0 || absl::ascii_isblank(line[at - 1])) return line.substr(0, at);
  }
  return line;
}

// From `profile  "my farm"` to `profile my farm`.
std::string sectionName(std::string_view header) {
  header = trimmed(header);
  const size_t space = header.find_first_of(" \t");
  if (space == kNone) return std::string(header);
  return std::string(header.substr(0, space))
      .append(" ")
      .append(unquoted(trimmed(header.substr(space))));
}

}  // namespace

std::map<std::string, AwsSection> parseAwsFile(std::string_view text) {
  std::map<std::string, AwsSection> sections;
  AwsSection* section = nullptr;
  // The last key without a value, under which deeper lines are nested.
  std::string parent;
  size_t parent_depth = 0;
  while (!text.empty()) {
    const std::string_view whole = takeLine(text);
    const std::string_view line = trimmed(beforeComment(whole));
    if (line.starts_with('[')) {
      section = &sections[sectionName(line.substr(1, line.find(']') - 1))];
      parent.clear();
      continue;
    }
    const size_t sign = line.find_first_of("=:");
    if (section == nullptr || sign == kNone) continue;
    const std::string key = absl::AsciiStrToLower(std::string(trimmed(line.substr(0, sign))));
    const std::string_view value = unquoted(trimmed(line.substr(sign + 1)));
    const size_t depth = whole.find_first_not_of(" \t");
    if (!parent.empty() && depth > parent_depth) {
      (*section)[parent + key] = value;
      continue;
    }
    (*section)[key] = value;
    parent = value.empty() ? key + "." : "";
    parent_depth = depth;
  }
  return sections;
}

}  // namespace passmill::storage
