// Clang emits the definitions that a precompiled header forces on every source in another order
// than it reads them. The order reaches the binary, so it is put back.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::launcher {

// The globals that are out of place in `other`, in the order of `plain`. Nothing if the two IR
// texts differ in more than that, and in the numbering of types, attributes and metadata.
std::optional<std::vector<std::string>> compareIr(std::string_view plain, std::string_view other);

// These globals change places among themselves. Nothing if the text cannot be read.
std::optional<std::string> restoreOrder(std::string_view ir, std::span<const std::string> order);

// Whether the device's IR keeps a variable for the host to look up. In doubt it does.
bool showsVariablesToHost(std::string_view ir);

}  // namespace passmill::launcher
