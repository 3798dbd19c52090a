#pragma once

#include <string_view>

namespace passmill::partition {

// In an AMD part, a variable that other parts may define too is alone in a section with this in its
// name. prepareForLink keeps one of those sections.
inline constexpr std::string_view kOneCopySection = ".passmill.one.";

}  // namespace passmill::partition
