#include "support/typed_text.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/places.h"

namespace passmill {

std::string_view trimmed(std::string_view text) {
  constexpr auto kSpaces = std::to_array<std::string_view>({" ", "\t", "\r", "\n", "\u00A0"});
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::optional<Quoted> splitQuoted(std::string_view text) {
  constexpr auto kPairs = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}});
  for (const auto& [open, close] : kPairs) {
    if (!text.starts_with(open)) continue;
    text.remove_prefix(open.size());
    const size_t end = text.find(close);
    if (end == std::string_view::npos) return Quoted{.inside = text, .rest = std::nullopt};
    return Quoted{.inside = text.substr(0, end), .rest = text.substr(end + close.size())};
  }
  return std::nullopt;
}

std::string_view unquoted(std::string_view text) {
  const std::optional<Quoted> quoted = splitQuoted(text);
  return quoted && quoted->rest == "" ? quoted->inside : text;
}

std::string settingVariable(const char* name) {
  return std::string(unquoted(trimmed(environmentVariable(name))));
}

std::filesystem::path expandHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string name = path.substr(1, end - 1);
  std::string home = name.empty() ? environmentVariable("HOME") : "";
  if (home.empty()) {
    const passwd* user = name.empty() ? getpwuid(getuid()) : getpwnam(name.c_str());
    if (user == nullptr) return path;
    home = user->pw_dir;
  }
  return home + path.substr(end);
}

}  // namespace passmill
