#include "client/launcher/command.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

bool assigns(std::string_view assignment, std::string_view name) {
  return assignment.starts_with(name) && assignment.substr(name.size()).starts_with('=');
}

}  // namespace

std::string programOf(const Command& command) { return fs::path(command.front()).filename(); }

bool has(const Command& command, std::string_view word) {
  return std::ranges::find(command, word) != command.end();
}

bool startsWithAny(std::string_view word, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return word.starts_with(start); });
}

std::string wordStarting(const Command& command, std::span<const std::string_view> starts) {
  const auto found =
      std::ranges::find_if(command, [&](const auto& word) { return startsWithAny(word, starts); });
  return found == command.end() ? "" : *found;
}

std::string valueOf(const Command& command, std::string_view flag) {
  const auto found = std::find(command.rbegin(), command.rend(), flag);
  return found == command.rend() || found == command.rbegin() ? "" : *found.base();
}

void setValue(Command& command, std::string_view flag, const std::string& value) {
  const auto found = std::find(command.rbegin(), command.rend(), flag);
  if (found != command.rend() && found != command.rbegin()) *found.base() = value;
}

std::string likelySource(const Command& command) {
  constexpr std::array kEndings = {".cu", ".hip", ".cpp", ".cc", ".cxx", ".c++", ".c", ".C"};
  const auto found = std::find_if(command.rbegin(), command.rend(), [&](const std::string& word) {
    return !word.starts_with('-') &&
           std::ranges::any_of(kEndings, [&](const char* end) { return word.ends_with(end); });
  });
  return found == command.rend() ? "" : *found;
}

Environment ownEnvironment() {
  Environment environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.emplace_back(*variable);
  }
  return environment;
}

std::string variableIn(const Environment& environment, std::string_view name) {
  const auto found =
      std::ranges::find_if(environment, [&](const auto& one) { return assigns(one, name); });
  return found == environment.end() ? "" : found->substr(name.size() + 1);
}

void setVariable(Environment& environment, std::string_view name, std::string_view value) {
  std::erase_if(environment, [&](const auto& one) { return assigns(one, name); });
  environment.emplace_back(name).append("=").append(value);
}

std::vector<fs::path> programsNamed(const std::string& name, const Environment& environment) {
  if (name.find('/') != std::string::npos) return {name};
  const std::string path = variableIn(environment, "PATH");
  const std::vector<std::string> folders = absl::StrSplit(path.empty() ? "/usr/bin" : path, ':');
  std::vector<fs::path> found;
  for (const std::string& folder : folders) {
    const fs::path program = fs::path(folder.empty() ? "." : folder) / name;
    if (std::error_code error;
        access(program.c_str(), X_OK) == 0 && fs::is_regular_file(program, error)) {
      found.push_back(program);
    }
  }
  return found;
}

}  // namespace passmill::launcher
