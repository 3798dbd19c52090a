// Clang reads many standard headers before any HIP or CUDA source. An #include of one of them at
// the start of a source does nothing, and need not keep it from sharing the headers that follow.
#pragma once

#include "client/launcher/preamble/target.h"

namespace passmill::launcher {

// Whether Clang would skip the files of all these lines. It is asked once, with files in `folder`.
bool areIdle(const std::vector<std::string>& includes, const Command& front_end,
             const std::filesystem::path& folder, const Target& target, const Means& means);

}  // namespace passmill::launcher
