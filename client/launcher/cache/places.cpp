#include "client/launcher/cache/places.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "support/environment.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// It is followed by the root's number, or by itself where the text had one.
constexpr char kMarker = '\x01';

bool isWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

bool holds(const fs::path& folder, const char* name) {
  return access((folder / name).c_str(), F_OK) == 0;
}

// The repository. Without one, the outermost project file below the first folder that also holds
// the working folder, or else that folder.
fs::path rootOf(const fs::path& start, const fs::path& working_folder) {
  fs::path project;
  bool past_common = false;
  for (fs::path folder = start; folder.has_relative_path(); folder = folder.parent_path()) {
    if (holds(folder, ".git")) return folder;
    if (past_common) continue;
    past_common = isWithin(working_folder.native(), folder.native());
    if (holds(folder, "CMakeLists.txt") || holds(folder, "meson.build") ||
        (past_common && project.empty())) {
      project = folder;
    }
  }
  return project.empty() ? start : project;
}

// Compilers escape the others in ways of their own, so that a search would miss the path.
bool isSpeltOneWay(std::string_view path) {
  return path.size() > 1 && std::ranges::all_of(path, [](unsigned char c) {
           return absl::ascii_isprint(c) && std::strchr("\"\\#$", c) == nullptr;
         });
}

bool isNameCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '-' || c == '.' ||
         c == '+' || static_cast<unsigned char>(c) >= 0x80;
}

// After nothing, a flag such as -isystem, or a terminal's colour.
bool pathMayStartAfter(std::string_view before) {
  size_t start = before.size();
  while (start > 0 && isNameCharacter(before[start - 1])) --start;
  const char previous = start > 0 ? before[start - 1] : ' ';
  return previous != '/' &&
         (start == before.size() || before[start] == '-' || previous == '[' || previous == ';');
}

}  // namespace

Places::Places(const fs::path& source) {
  std::error_code error;
  real_folder_ = fs::current_path(error);
  const fs::path spelt = environmentVariable("PWD");
  working_folder_ =
      spelt.is_absolute() && fs::equivalent(spelt, ".", error) ? spelt.native() : real_folder_;
  const fs::path file = (working_folder_ / source).lexically_normal();
  const fs::path root = rootOf(file.parent_path(), working_folder_);
  if (!isWithin(working_folder_, root.native())) roots_.push_back(working_folder_);
  roots_.insert(isWithin(root.native(), working_folder_) ? roots_.begin() : roots_.end(), root);
  if (!std::ranges::all_of(roots_, isSpeltOneWay)) roots_.clear();
}

Places::Places(std::string working_folder, std::vector<std::string> roots)
    : working_folder_(std::move(working_folder)),
      real_folder_(working_folder_),
      roots_(std::move(roots)) {}

std::string Places::identity() const {
  return real_folder_ + '\n' + working_folder_ + '\n' + absl::StrJoin(roots_, "\n");
}

std::string Places::hide(std::string_view text) const {
  std::string hidden;
  hidden.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const auto root = std::ranges::find_if(roots_, [&](const std::string& path) {
      const size_t end = at + path.size();
      return text[at] == '/' && text.substr(at).starts_with(path) &&
             (end == text.size() || !isNameCharacter(text[end])) &&
             pathMayStartAfter(text.substr(0, at));
    });
    if (root != roots_.end()) {
      hidden += {kMarker, static_cast<char>('1' + (root - roots_.begin()))};
      at += root->size();
    } else {
      hidden.append(text[at] == kMarker ? 2 : 1, text[at]);
      ++at;
    }
  }
  return hidden;
}

std::string Places::reveal(std::string_view text) const {
  std::string revealed;
  for (size_t at = text.find(kMarker); at < text.size() - 1 && !text.empty();
       at = text.find(kMarker)) {
    const auto number = static_cast<size_t>(text[at + 1] - '1');
    revealed.append(text.substr(0, at));
    revealed.append(number < roots_.size() ? roots_[number] : std::string(1, kMarker));
    text.remove_prefix(at + 2);
  }
  return revealed.append(text);
}

Places Places::forMake() const {
  Places escaped = *this;
  for (std::string& root : escaped.roots_) root = absl::StrReplaceAll(root, {{" ", "\\ "}});
  return escaped;
}

bool Places::areMentionedIn(std::string_view bytes) const {
  const auto isThere = [&](const std::string& path) {
    return memmem(bytes.data(), bytes.size(), path.data(), path.size()) != nullptr;
  };
  return std::ranges::any_of(roots_, isThere) ||
         (real_folder_ != working_folder_ && isThere(real_folder_));
}

bool Places::contain(std::string_view path) const {
  return std::ranges::any_of(roots_, [&](const auto& root) { return isWithin(path, root); });
}

bool Places::areBelow(std::string_view path) const {
  return std::ranges::any_of(roots_, [&](const auto& root) { return isWithin(root, path); });
}

bool Places::goOnAfter(std::string_view start) const {
  return std::ranges::any_of(
      roots_, [&](const auto& root) { return root != start && root.starts_with(start); });
}

}  // namespace passmill::launcher
