// Names that the writer of a part gives, and that joining looks for.
#pragma once

#include <string_view>

namespace passmill::partition {

// In an AMD part, a variable or function that other parts may define too is alone in a section with
// this in its name. Of equal ones, prepareForLink keeps the first.
inline constexpr std::string_view kOneCopySection = ".passmill.one.";

// The functions that stand in for callers in other parts. Only their declarations reach PTX.
inline constexpr std::string_view kStandInPrefix = "__passmill_caller";

}  // namespace passmill::partition
