// Reading text line by line, without copies.
#pragma once

#include <algorithm>
#include <string_view>

namespace passmill {

// What `find` gives if there is nothing.
inline constexpr size_t kNone = std::string_view::npos;

// Removes the first line from `text`, and returns it with its end, if it has one.
inline std::string_view takeWholeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// The same, without its end.
inline std::string_view takeLine(std::string_view& text) {
  const std::string_view line = takeWholeLine(text);
  return line.ends_with('\n') ? line.substr(0, line.size() - 1) : line;
}

}  // namespace passmill
