#pragma once

#include <functional>
#include <string_view>

namespace passmill::partition {

// False if the assembly may use a symbol by its name, which the IR does not show, or has a
// directive that lasts beyond its function.
bool isSelfContained(std::string_view assembly, bool directives_are_global,
                     const std::function<bool(std::string_view)>& is_symbol);

}  // namespace passmill::partition
