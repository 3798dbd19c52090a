// What the daemon's half of this vendor and the worker's half must spell alike.
#pragma once

#include <string_view>

namespace passmill::resolve {

// The folder of ocml.bc and the other ROCm device libraries.
inline constexpr std::string_view kRocmLibraries = "rocm-device-libs";

}  // namespace passmill::resolve
