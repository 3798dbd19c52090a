// The environment variables of this process, and its user's home.
#pragma once

#include <filesystem>
#include <string>

namespace passmill {

// The variable's value, or an empty string.
std::string environmentVariable(const char* name);

// A PASSMILL_* variable, trimmed and unquoted: Docker's files of variables keep quotes and '\r'.
std::string settingVariable(const char* name);

// With a leading ~ or ~USER expanded as by a shell. If the user is unknown, it stays.
std::filesystem::path expandHome(const std::string& path);

}  // namespace passmill
