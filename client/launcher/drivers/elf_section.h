#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace passmill::launcher {

// The relocatable ELF object with `contents` in the one section that holds just `placeholder`, as
// an assembler would have laid it out. A symbol that spans the section grows with it. Nothing, if
// there is no such section.
std::optional<std::string> replaceSection(std::string_view object, std::string_view placeholder,
                                          std::string_view contents);

}  // namespace passmill::launcher
