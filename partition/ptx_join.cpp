// PTX, as LLVM prints it, is a header and a list of items: declarations, variables and functions.
// Joining keeps the first part's header, and then copies the items, except that:
//  - a declaration goes if its symbol was declared or defined before;
//  - a variable goes if an earlier part has the same one, and that gets the larger alignment;
//  - a function goes if an earlier part has the same code under its name;
//  - a variable or function whose name an earlier part gave to something else is renamed, since the
//    optimizer may have fitted each to its own part;
//  - ".file" directives are numbered anew and written once at the end, and ".loc" follows suit.
// Inline assembly may hold any of these words, so only what stands at the top level counts.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "partition/ir_text.h"
#include "partition/part_names.h"
#include "partition/ptx_items.h"
#include "support/lines.h"

namespace passmill::partition {
namespace {

using Kind = PtxItem::Kind;
using Names = std::unordered_map<std::string_view, std::string>;

constexpr std::string_view kFile = "\t.file\t";
constexpr std::string_view kLoc = "\t.loc\t";
constexpr std::string_view kDigits = "0123456789";

bool isInName(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$';
}

// Calls `visit` with each word, and with each stretch between two words. A register or a directive
// is no word.
template <typename Visitor>
void forEachPiece(std::string_view text, Visitor visit) {
  while (!text.empty()) {
    const bool word = isInName(text[0]);
    size_t end = 1;
    if (word || text[0] == '%' || text[0] == '.') {
      while (end < text.size() && isInName(text[end])) ++end;
    }
    visit(text.substr(0, end), word);
    text.remove_prefix(end);
  }
}

std::string renamed(std::string_view text, const Names& names) {
  if (names.empty()) return std::string(text);
  std::string out;
  forEachPiece(text, [&](std::string_view piece, bool word) {
    const auto found = word ? names.find(piece) : names.end();
    out += found != names.end() ? std::string_view(found->second) : piece;
  });
  return out;
}

// Where the number after ".align" is. It is empty if there is none.
std::pair<size_t, size_t> alignmentIn(std::string_view variable) {
  constexpr std::string_view kAlign = ".align ";
  const size_t directive = variable.find(kAlign);
  if (directive == kNone) return {0, 0};
  const size_t start = directive + kAlign.size();
  return {start, std::min(variable.find_first_not_of(kDigits, start), variable.size()) - start};
}

// The same for two copies of one thing. It lacks a variable's alignment, and a function's comments
// and the numbers that LLVM counts through the module.
std::string essenceOf(Kind kind, std::string text) {
  if (kind == Kind::kVariable) {
    const auto [start, size] = alignmentIn(text);
    return text.erase(start, size);
  }
  std::string essence;
  std::unordered_map<std::string_view, size_t> labels;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = takeWholeLine(rest);
    forEachPiece(line.substr(0, line.find("//")), [&](std::string_view piece, bool) {
      if (piece.starts_with("$L__") || piece.starts_with("__local_depot") ||
          piece.starts_with("prototype_")) {
        essence += "$" + std::to_string(labels.try_emplace(piece, labels.size()).first->second);
      } else {
        essence += piece;
      }
    });
  }
  return essence;
}

void raiseAlignment(std::string& variable, std::string_view copy) {
  const auto [start, size] = alignmentIn(variable);
  const auto [copy_start, copy_size] = alignmentIn(copy);
  const std::string_view other = copy.substr(copy_start, copy_size);
  if (std::pair(copy_size, other) > std::pair(size, std::string_view(variable).substr(start, size)))
    variable.replace(start, size, other);
}

std::string_view withoutLinkage(std::string_view item) {
  for (const std::string_view linkage : {".visible ", ".weak ", ".common "}) {
    if (item.starts_with(linkage)) item.remove_prefix(linkage.size());
  }
  return item;
}

class Joiner {
 public:
  absl::Status add(std::string_view part) {
    absl::StatusOr<std::vector<PtxItem>> items = readPtx(part);
    if (!items.ok()) return items.status();
    numberFiles(*items);
    std::vector<std::string> texts;
    for (const PtxItem& item : *items) texts.push_back(withFileNumbers(item.text));
    const absl::StatusOr<Names> names = findRivals(*items, texts);
    if (!names.ok()) return names.status();
    for (size_t index = 0; index < texts.size(); ++index) {
      PtxItem item = (*items)[index];
      std::string_view text = texts[index];
      if (const auto found = names->find(item.name); found != names->end()) {
        item.name = found->second;
        text = withoutLinkage(text);
      }
      addItem(item, renamed(text, *names));
    }
    ++parts_;
    return absl::OkStatus();
  }

  std::string finish() && {
    std::string joined;
    for (const std::string& text : texts_) joined += text;
    return joined + files_;
  }

 private:
  static bool defines(const PtxItem& item) {
    return item.kind == Kind::kVariable || item.kind == Kind::kFunction;
  }

  // Splits "NUMBER REST" after a directive's name.
  static std::pair<std::string_view, std::string_view> splitNumber(std::string_view operands) {
    const size_t end = std::min(operands.find_first_not_of(kDigits), operands.size());
    return {operands.substr(0, end), operands.substr(end)};
  }

  void numberFiles(const std::vector<PtxItem>& items) {
    own_numbers_.clear();
    for (const PtxItem& item : items) {
      if (item.kind != Kind::kFile) continue;
      const auto [number, name] = splitNumber(item.text.substr(kFile.size()));
      const auto [file, added] = file_numbers_.try_emplace(name, file_numbers_.size() + 1);
      own_numbers_[number] = std::to_string(file->second);
      if (added) files_.append(kFile).append(own_numbers_[number]).append(name);
    }
  }

  std::string withFileNumbers(std::string_view text) {
    if (own_numbers_.empty()) return std::string(text);
    std::string out;
    while (!text.empty()) {
      const std::string_view line = takeWholeLine(text);
      if (line.starts_with(kLoc)) {
        const auto [number, rest] = splitNumber(line.substr(kLoc.size()));
        out.append(kLoc).append(own_numbers_[number]).append(rest);
      } else {
        out += line;
      }
    }
    return out;
  }

  // New names for the definitions that differ from an earlier part's. What mentions one of them
  // then differs too.
  absl::StatusOr<Names> findRivals(const std::vector<PtxItem>& items,
                                   const std::vector<std::string>& texts) const {
    std::vector<size_t> rivals;
    std::unordered_map<std::string_view, std::vector<size_t>> mentioned_by;
    for (size_t index = 0; index < items.size(); ++index) {
      const PtxItem& item = items[index];
      const auto known = defined_.find(std::string(item.name));
      if (!defines(item) || known == defined_.end()) continue;
      if (essenceOf(item.kind, texts[index]) != essenceOf(item.kind, texts_[known->second])) {
        rivals.push_back(index);
        continue;
      }
      forEachPiece(item.text, [&](std::string_view piece, bool word) {
        if (word) mentioned_by[piece].push_back(index);
      });
    }
    Names names;
    while (!rivals.empty()) {
      const PtxItem& item = items[rivals.back()];
      rivals.pop_back();
      if (item.is_kernel ||
          (item.kind == Kind::kVariable && withoutLinkage(item.text) != item.text))
        return absl::InvalidArgumentError("two parts disagree about '" + std::string(item.name) +
                                          "'");
      std::string name = std::string(item.name) + "$" + std::to_string(parts_);
      if (names.try_emplace(item.name, std::move(name)).second)
        std::ranges::copy(mentioned_by[item.name], std::back_inserter(rivals));
    }
    return names;
  }

  void addItem(const PtxItem& item, std::string text) {
    const std::string name(item.name);
    if (item.kind == Kind::kFile || (item.kind == Kind::kHeader && parts_ > 0)) return;
    if (item.kind == Kind::kDeclaration) {
      if (name.starts_with(kStandInPrefix) || defined_.contains(name)) return;
      if (!declared_.insert(name).second) return;
    } else if (defines(item)) {
      const auto [known, added] = defined_.try_emplace(name, texts_.size());
      if (!added) {
        if (item.kind == Kind::kVariable) raiseAlignment(texts_[known->second], text);
        return;
      }
    }
    texts_.push_back(std::move(text));
  }

  std::vector<std::string> texts_;
  // Indexes into those.
  std::unordered_map<std::string, size_t> defined_;
  std::unordered_set<std::string> declared_;
  std::string files_;
  std::map<std::string_view, size_t> file_numbers_;
  // The present part's file numbers, and what they become.
  std::map<std::string_view, std::string> own_numbers_;
  size_t parts_ = 0;
};

}  // namespace

absl::StatusOr<std::string> joinPtx(std::span<const std::string> parts) {
  Joiner joiner;
  for (const std::string_view part : parts) {
    if (absl::Status added = joiner.add(part); !added.ok()) return added;
  }
  return std::move(joiner).finish();
}

}  // namespace passmill::partition
