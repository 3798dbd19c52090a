// Precompiling a prefix, and showing that this compiler makes the same IR with the result as
// without.
#pragma once

#include "client/launcher/preamble/demand.h"

namespace passmill::launcher {

// The result is stored, and may be a refusal. ABORTED if a header is being edited. Its files go to
// `folder`. `in_use` is the shorter preamble that it would replace, if there is one.
absl::StatusOr<Ready> makePreamble(const Demand& demand, const Ready* in_use,
                                   const Command& front_end, const std::filesystem::path& folder,
                                   const Target& target, const Means& means);

}  // namespace passmill::launcher
