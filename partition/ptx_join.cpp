// Joining keeps the first part's header, and then copies the parts line by line, except that:
//  - a declaration (".extern ... ;") goes if its symbol was declared or defined before;
//  - a variable's definition goes if the very same line came before;
//  - ".file" directives are numbered anew and written once at the end, and ".loc" follows suit.
// Inline assembly may hold any of these words, so only lines that LLVM prints at the top level,
// with its own indentation, count.
#include <algorithm>
#include <map>
#include <set>

#include "partition/ir_text.h"

namespace passmill::partition {
namespace {

constexpr std::string_view kSpace = " \t\n";

// Removes the text up to and including `end` from `text`, and returns it.
std::string_view takeThrough(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, std::min(text.find(end), text.size() - 1) + 1);
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

// The name in the first line of a definition or a declaration.
std::string_view symbolIn(std::string_view line) {
  // A function's result comes before its name.
  const size_t function = line.find(".func ");
  if (function != std::string_view::npos && trim(line.substr(function + 5)).starts_with('(')) {
    takeThrough(line, ')');
  }
  line = trim(line.substr(0, line.find_first_of("([=;")));
  return line.substr(line.find_last_of(kSpace) + 1);
}

// Splits "NUMBER REST" after a directive's name.
std::pair<std::string_view, std::string_view> splitNumber(std::string_view operands) {
  const size_t end = std::min(operands.find_first_not_of("0123456789"), operands.size());
  return {operands.substr(0, end), operands.substr(end)};
}

class Joiner {
 public:
  void add(std::string_view part) {
    std::map<std::string_view, std::string> numbers;
    for (std::string_view rest = part; !rest.empty();) {
      const std::string_view line = takeThrough(rest, '\n');
      if (!line.starts_with(kFile)) continue;
      const auto [number, name] = splitNumber(line.substr(kFile.size()));
      const auto [file, added] = file_numbers_.try_emplace(name, file_numbers_.size() + 1);
      numbers[number] = std::to_string(file->second);
      if (added) files_.append(kFile).append(numbers[number]).append(name);
    }

    const bool first = joined_.empty();
    while (!part.empty()) {
      if (part.starts_with(kAssemblyStart)) {
        const std::string_view assembly = part.substr(0, part.find(kAssemblyEnd));
        joined_ += assembly;
        part.remove_prefix(assembly.size());
        continue;
      }
      const bool declaration = part.starts_with(".extern ");
      const std::string_view piece = takeThrough(part, declaration ? ';' : '\n');
      if (declaration || piece.starts_with(".visible ") || piece.starts_with(".weak ") ||
          piece.starts_with(".common ")) {
        const bool fresh = symbols_.insert(symbolIn(piece.substr(0, piece.find('\n')))).second;
        if (declaration && !fresh) continue;
      }
      if (definesVariable(piece) && !variables_.insert(piece).second) continue;
      if (piece.starts_with(kLoc)) {
        const auto [number, rest] = splitNumber(piece.substr(kLoc.size()));
        joined_.append(kLoc).append(numbers[number]).append(rest);
      } else if (!piece.starts_with(kFile) && !piece.starts_with("\t.section\t.debug_macinfo") &&
                 (first || !isHeader(piece))) {
        joined_ += piece;
      }
    }
  }

  std::string finish() && { return std::move(joined_) + files_; }

 private:
  static constexpr std::string_view kFile = "\t.file\t";
  static constexpr std::string_view kLoc = "\t.loc\t";
  static constexpr std::string_view kAssemblyStart = "\t// begin inline asm\n";
  static constexpr std::string_view kAssemblyEnd = "\t// end inline asm\n";

  static bool definesVariable(std::string_view line) {
    if (line.starts_with(".weak ")) takeThrough(line, ' ');
    return line.starts_with(".const ") || line.starts_with(".global ");
  }

  static bool isHeader(std::string_view line) {
    return line.starts_with(".version ") || line.starts_with(".target ") ||
           line.starts_with(".address_size ");
  }

  std::string joined_;
  std::string files_;
  std::map<std::string_view, size_t> file_numbers_;
  std::set<std::string_view> symbols_;
  std::set<std::string_view> variables_;
};

}  // namespace

absl::StatusOr<std::string> joinPtx(std::span<const std::string> parts) {
  Joiner joiner;
  for (const std::string_view part : parts) joiner.add(part);
  return std::move(joiner).finish();
}

}  // namespace passmill::partition
