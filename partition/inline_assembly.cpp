#include "partition/inline_assembly.h"

#include <algorithm>

namespace passmill::partition {

bool isSelfContained(std::string_view assembly, bool directives_are_global,
                     const std::function<bool(std::string_view)>& is_symbol) {
  constexpr std::string_view kSeparators = " \t\r\n,;:()[]{}+-*@=<>&|~!\"";
  while (!assembly.empty()) {
    const std::string_view word = assembly.substr(0, assembly.find_first_of(kSeparators));
    if (!word.empty() && (is_symbol(word) || (directives_are_global && word.starts_with('.'))))
      return false;
    assembly.remove_prefix(std::max<size_t>(word.size(), 1));
  }
  return true;
}

}  // namespace passmill::partition
