// A setting as a person typed it, where no shell has tidied it up.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace passmill {

// Without white space at its ends. That includes the no-break space, which comes with pasted text.
std::string_view trimmed(std::string_view text);

struct Quoted {
  std::string_view inside;
  // What follows the closing quote. Nothing if there is none.
  std::optional<std::string_view> rest;
};

// Nothing unless the text starts with a quote, straight or curly. There are no escapes.
std::optional<Quoted> splitQuoted(std::string_view text);

// Without the quotes, if a pair of them encloses all of it.
std::string_view unquoted(std::string_view text);

// A PASSMILL_* variable, trimmed and unquoted: Docker's files of variables keep quotes and '\r'.
std::string settingVariable(const char* name);

// With a leading ~ or ~USER expanded as by a shell. If the user is unknown, it stays.
std::filesystem::path expandHome(const std::string& path);

}  // namespace passmill
