#include "partition/ptx_items.h"

#include <algorithm>

#include "support/lines.h"

namespace passmill::partition {
namespace {

using Kind = PtxItem::Kind;

constexpr std::string_view kSpace = " \t\n";

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpace);
  if (first == kNone) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

// Takes the rest of a function, whose first line was `line`. False if it is only declared.
bool takeFunction(std::string_view line, std::string_view& ptx) {
  for (; !line.starts_with('{'); line = takeWholeLine(ptx)) {
    if (ptx.empty() || (!line.starts_with(".pragma") && trim(line).ends_with(';'))) return false;
  }
  while (!ptx.empty() && !line.starts_with('}')) {
    if (ptx.starts_with("\t// begin inline asm\n"))
      ptx.remove_prefix(std::min(ptx.find("\t// end inline asm\n"), ptx.size()));
    line = takeWholeLine(ptx);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<PtxItem>> readPtx(std::string_view ptx) {
  std::vector<PtxItem> items;
  while (!ptx.empty()) {
    const std::string_view start = ptx;
    const std::string_view line = takeWholeLine(ptx);
    const auto has = [&](std::string_view word) { return line.find(word) != kNone; };
    PtxItem item;
    if (line.starts_with("\t.section\t")) {
      // LLVM ends with an empty one if it wrote line directives.
      if (trim(line).ends_with('}')) continue;
      return absl::InvalidArgumentError("a part's PTX has sections of debug information");
    }
    if (line.starts_with("\t.file\t")) {
      item.kind = Kind::kFile;
    } else if (line.starts_with(".version ") || line.starts_with(".target ") ||
               line.starts_with(".address_size ")) {
      item.kind = Kind::kHeader;
    } else if (line.starts_with('.') && (has(".entry ") || has(".func "))) {
      item.kind = takeFunction(line, ptx) ? Kind::kFunction : Kind::kDeclaration;
      item.name = symbolIn(line);
      item.is_kernel = has(".entry ");
    } else if (line.starts_with('.') && (has(".global ") || has(".const ") || has(".shared "))) {
      item.kind = line.starts_with(".extern ") ? Kind::kDeclaration : Kind::kVariable;
      item.name = symbolIn(line);
    }
    item.text = start.substr(0, start.size() - ptx.size());
    items.push_back(item);
  }
  return items;
}

std::string_view symbolIn(std::string_view line) {
  // A function's result, or an attribute such as that of a managed variable, comes before the name.
  for (const std::string_view before : {".func ", ".attribute"}) {
    const size_t at = line.find(before);
    if (at != kNone && trim(line.substr(at + before.size())).starts_with('('))
      line.remove_prefix(std::min(line.find(')'), line.size() - 1) + 1);
  }
  line = trim(line.substr(0, std::min(line.find_first_of("([=;"), line.find("//"))));
  return line.substr(line.find_last_of(kSpace) + 1);
}

}  // namespace passmill::partition
