#include "client/launcher/preamble/prefix.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "partition/stable_hash.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxDepth = 4;
constexpr size_t kMaxPrefixes = 192;
constexpr size_t kMaxSkipped = 6;

bool isFile(const std::string& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing);
}

// These two spell paths as Clang does, with their dots.
std::string folderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  const size_t last = path.find_last_not_of('/', slash);
  return last == std::string::npos ? "/" : path.substr(0, last + 1);
}

std::string within(const std::string& folder, const std::string& name) {
  return folder + (folder.ends_with('/') ? "" : "/") + name;
}

std::vector<std::string> valuesOf(const Command& compile, std::string_view flag) {
  std::vector<std::string> values;
  for (size_t at = 0; at + 1 < compile.size(); ++at) {
    if (compile[at] == flag) values.push_back(compile[++at]);
  }
  return values;
}

// Clang searches such a folder in the system's turn.
bool isSystemFolder(const std::string& folder, const Command& compile) {
  const auto namesIt = [&](const std::string& flag, const std::string& value) {
    std::error_code missing;
    return (flag.ends_with("system") || flag == "-idirafter") &&
           fs::equivalent(folder, value, missing);
  };
  return std::ranges::adjacent_find(compile, namesIt) != compile.end();
}

std::string lineOf(const Directive& directive) {
  return '#' + directive.name + ' ' + directive.rest + '\n';
}

// Whether it means the same in another file.
bool canMove(const Directive& directive) {
  constexpr auto kOfItsPlace = std::to_array<const char*>(
      {"__has_include", "__has_embed", "__LINE__", "__FILE", "__COUNTER__", "__INCLUDE_"});
  // A macro in a condition may look for a header beside the file.
  const bool has_name = directive.name.ends_with("if") && absl::StrContains(directive.rest, '"');
  if (has_name) return false;
  return directive.name == "define" || std::ranges::none_of(kOfItsPlace, [&](const char* word) {
           return absl::StrContains(directive.rest, word);
         });
}

bool mentionsKernels(std::string_view text) {
  constexpr std::string_view kKernel = "__global__";
  for (size_t at = text.find(kKernel); at != std::string::npos; at = text.find(kKernel, at + 1)) {
    const size_t line = text.rfind('\n', at) + 1;
    // Not in a macro or a comment.
    if (text.substr(line, at - line).find_first_of("#/*") == std::string::npos) return true;
  }
  return false;
}

// Takes `#pragma once` and an include guard off the start. Returns the guard's macro, if any.
std::string takeGuard(std::span<const Directive>& rest) {
  const auto skipOnce = [&] {
    if (!rest.empty() && rest[0].name == "pragma" && rest[0].rest == "once") rest = rest.subspan(1);
  };
  skipOnce();
  if (rest.size() < 3 || rest[0].name != "ifndef" || rest[1].name != "define" ||
      identifierAt(rest[1].rest) != rest[0].rest || rest[2].name == "endif") {
    return "";
  }
  const std::string& macro = rest[0].rest;
  rest = rest.subspan(2);
  skipOnce();
  return macro;
}

}  // namespace

std::string Prefix::text() const { return absl::StrJoin(items, ""); }

uint64_t Prefix::id() const { return partition::stableHash(identity()); }

bool Prefix::endsInProject() const {
  return !items.empty() && absl::StrContains(items.back(), "#include \"");
}

struct PrefixFinder::Include {
  std::string item;
  // Empty unless it is one of the project's.
  std::string path;
};

struct PrefixFinder::Walk {
  std::vector<Prefix>& found;
  size_t to_skip = 0;
  size_t reach = 0;
  // Within a header that was named in angle brackets.
  bool in_library = false;
  bool met_kernels = false;
};

PrefixFinder::PrefixFinder(const Command& compile, Reader read)
    : read_(std::move(read)),
      quote_folders_(valuesOf(compile, "-iquote")),
      folders_(valuesOf(compile, "-I")) {
  std::erase_if(folders_, [&](const auto& folder) { return isSystemFolder(folder, compile); });
  quote_folders_.insert(quote_folders_.end(), folders_.begin(), folders_.end());
}

const PrefixFinder::File& PrefixFinder::fileAt(const std::string& path) {
  const auto [known, first] = files_.try_emplace(path);
  if (first) {
    const std::string text = read_(path);
    known->second = {leadingDirectives(text), mentionsKernels(text)};
  }
  return known->second;
}

std::string PrefixFinder::search(const std::string& name, bool quoted) const {
  for (const std::string& folder : quoted ? quote_folders_ : folders_) {
    if (isFile(within(folder, name))) return within(folder, name);
  }
  return "";
}

std::optional<PrefixFinder::Include> PrefixFinder::resolve(const std::string& operand,
                                                           const std::string& includer,
                                                           Prefix& prefix) const {
  const bool quoted = operand.starts_with('"');
  if (operand.size() < 3 || (!quoted && !operand.starts_with('<')) ||
      operand.find(quoted ? '"' : '>', 1) != operand.size() - 1) {
    return std::nullopt;
  }
  const std::string name = operand.substr(1, operand.size() - 2);
  const auto including = [](const std::string& header) { return "#include " + header + '\n'; };
  if (name.starts_with('/')) return Include{including(operand), isFile(name) ? name : ""};

  const std::string folder = folderOf(includer);
  const std::string beside = within(folder, name);
  if (!quoted || !isFile(beside)) {
    if (quoted && !prefix.folder.empty() && isFile(within(prefix.folder, name)))
      return std::nullopt;
    if (quoted) prefix.searched.push_back(name);
    return Include{including(operand), search(name, quoted)};
  }
  if (beside.find_first_of("\"\n\r") != std::string::npos) return std::nullopt;
  if (beside.starts_with('/')) return Include{including('"' + beside + '"'), beside};
  if (prefix.folder.empty()) {
    // The earlier items must not be found there.
    const auto isThere = [&](const std::string& other) { return isFile(within(folder, other)); };
    if (std::ranges::any_of(prefix.searched, isThere)) return std::nullopt;
    prefix.folder = folder;
  }
  if (!beside.starts_with(prefix.folder + '/')) return std::nullopt;
  return Include{including('"' + beside.substr(prefix.folder.size() + 1) + '"'), beside};
}

bool PrefixFinder::addConditional(std::span<const Directive>& rest, const std::string& file,
                                  Prefix& prefix) const {
  constexpr auto kKept = std::to_array<std::string_view>(
      {"if", "ifdef", "ifndef", "elif", "else", "endif", "define", "undef", "error"});
  std::string item;
  for (int depth = 0; !rest.empty(); rest = rest.subspan(1)) {
    const Directive& directive = rest.front();
    if (directive.name == "include") {
      const std::optional<Include> include = resolve(directive.rest, file, prefix);
      if (!include) return false;
      item += include->item;
      continue;
    }
    if (std::ranges::count(kKept, directive.name) == 0 || !canMove(directive)) return false;
    item += lineOf(directive);
    depth += directive.name.starts_with("if") ? 1 : 0;
    if (directive.name == "endif" && --depth == 0) {
      prefix.items.push_back(std::move(item));
      return true;
    }
  }
  return false;
}

bool PrefixFinder::addInclude(const std::string& operand, const std::string& file, Walk& walk,
                              Prefix& prefix) {
  // What the header's own directives read does not depend on how it was reached.
  Prefix inside = prefix;
  const std::optional<Include> include = resolve(operand, file, prefix);
  if (!include) return false;
  // Such as <cuda_runtime.h>, even where -I names its folder.
  const bool of_system =
      include->path.empty() || (operand.starts_with('<') && !absl::StrContains(operand, '/'));
  if (of_system && prefix.items.empty() && prefix.skipped.size() < walk.to_skip) {
    prefix.skipped.push_back(include->item);
    prefix.searched.clear();
    return true;
  }
  if (!include->path.empty()) {
    inside.entered.push_back({.path = include->path, .after = inside.items.size()});
    const bool was_in_library = walk.in_library;
    walk.in_library |= operand.starts_with('<');
    if (inside.entered.size() <= kMaxDepth) follow(include->path, walk, std::move(inside));
    walk.met_kernels |= !walk.in_library && fileAt(include->path).has_kernels;
    walk.in_library = was_in_library;
  }
  prefix.items.push_back(include->item);
  return !walk.met_kernels;
}

void PrefixFinder::follow(const std::string& file, Walk& walk, Prefix prefix) {
  std::span<const Directive> rest = fileAt(file).directives;
  if (std::string guard = takeGuard(rest); !guard.empty()) {
    if (std::ranges::count(prefix.guards, guard) > 0) return;
    prefix.guards.push_back(std::move(guard));
  }
  for (; !rest.empty() && walk.found.size() < kMaxPrefixes; rest = rest.subspan(1)) {
    const Directive& directive = rest.front();
    if (directive.name == "define" || directive.name == "undef") {
      prefix.items.push_back(lineOf(directive));
      continue;
    }
    const bool added = directive.name == "include"
                           ? addInclude(directive.rest, file, walk, prefix)
                           : directive.name.starts_with("if") && addConditional(rest, file, prefix);
    if (!added) return;
    prefix.reach = ++walk.reach;
    if (prefix.skipped.size() == walk.to_skip && !prefix.items.empty() &&
        absl::StrContains(prefix.items.back(), "#include ")) {
      walk.found.push_back(prefix);
    }
  }
}

std::vector<Prefix> PrefixFinder::prefixesOf(const std::string& source) {
  std::vector<Prefix> found(1);
  for (size_t to_skip = 0, before = 0; to_skip <= kMaxSkipped && found.size() > before; ++to_skip) {
    before = found.size();
    Walk walk{.found = found, .to_skip = to_skip};
    follow(source, walk, {});
  }
  // Of two that reach as far, the one that skips less needs no question to the compiler.
  std::ranges::sort(found, [](const Prefix& a, const Prefix& b) {
    return std::pair(a.reach, b.skipped.size()) < std::pair(b.reach, a.skipped.size());
  });
  return found;
}

}  // namespace passmill::launcher
