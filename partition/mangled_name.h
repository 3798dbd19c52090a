#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>

namespace passmill::partition {

// The start of a mangled name, up to its template arguments or parameters.
inline std::string_view templateOf(std::string_view name) {
  if (!name.starts_with("_Z")) return name;
  size_t at = 2;
  while (true) {
    at = std::min(name.find_first_not_of("NL", at), name.size());
    size_t length = 0;
    const auto [end, error] = std::from_chars(name.data() + at, name.data() + name.size(), length);
    if (error != std::errc() || length > name.size()) return name.substr(0, at);
    at = end - name.data() + length;
  }
}

}  // namespace passmill::partition
