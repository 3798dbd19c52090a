#pragma once

#include <span>
#include <string>

namespace passmill::launcher {

// Clang's dependency file lists what the host side read. This adds to its rule what only the rules
// of `others` have, or a build would not notice an edit there. `phony` is -MP.
std::string mergeDependencies(std::string rules, std::span<const std::string> others, bool phony);

}  // namespace passmill::launcher
