// What names and tokens may be made of, for the client and the daemon alike.
#pragma once

#include <absl/strings/ascii.h>

#include <algorithm>
#include <string_view>

namespace passmill {

inline constexpr std::string_view kTokenPunctuation = "._~+/=-";

// Whether it is one or more ASCII letters, digits and characters of `punctuation`.
inline bool isMadeOf(std::string_view word, std::string_view punctuation) {
  return !word.empty() && std::ranges::all_of(word, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

}  // namespace passmill
