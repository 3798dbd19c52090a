// Numbers as people type them. Each function reads all of the text, or gives nothing.
//
// A number is decimal, and not negative. Commas, '_' or spaces may group its digits in threes. A
// unit may follow, in either case and with or without a space, and then a comment after '#'.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace passmill {

// "2048" or "2,048".
std::optional<uint64_t> parseCount(std::string_view text);

// In bytes: "512M", "2 GiB" or "1.5G", in powers of 1,024. Not "2.500M", whose point may be
// grouping.
std::optional<uint64_t> parseSize(std::string_view text);

// "0.25", "250ms", "10 min" or "7 days".
std::optional<double> parseSeconds(std::string_view text);

// The same, if it comes to whole seconds. Not "604.800", whose point may be grouping.
std::optional<double> parseWholeSeconds(std::string_view text);

// "0.01" or "1%".
std::optional<double> parseShare(std::string_view text);

}  // namespace passmill
