#pragma once

#include <string>
#include <string_view>

namespace passmill::launcher {

// Clang's IR without what differs between two checkouts, or after an edit that changes no device
// code: the source's path, and the source offsets on inline assembly. Neither reaches the binary.
std::string stableIr(std::string_view ir);

}  // namespace passmill::launcher
