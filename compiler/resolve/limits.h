// The defaults of the limits that a worker applies itself.
#pragma once

#include <cstdint>

namespace passmill::resolve {

inline constexpr unsigned kDefaultNesting = 1000;
inline constexpr uint64_t kDefaultOutputBytes = uint64_t{512} << 20;

}  // namespace passmill::resolve
