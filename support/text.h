// Text as it arrives: raw bytes, an editor's file, or a setting that no shell has tidied up.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace passmill {

// With U+FFFD for each byte that is not UTF-8. A protobuf string of raw bytes does not parse.
std::string validUtf8(std::string_view text);

// Text from a module or a file name, with nothing left in it that a terminal would act on.
std::string printable(std::string_view text);

// Text without its editor's marks: a byte order mark, UTF-16, and line ends other than '\n'.
std::string plainText(std::string_view contents);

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

// Whether it is one or more ASCII letters, digits and characters of `punctuation`.
bool isMadeOf(std::string_view word, std::string_view punctuation);

// What a token may contain beside letters and digits, for the client and the daemon alike.
inline constexpr std::string_view kTokenPunctuation = "._~+/=-";

}  // namespace passmill
