#include "support/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "support/text.h"

namespace passmill {

std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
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
