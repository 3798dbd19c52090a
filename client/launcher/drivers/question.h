// Asking a compiler what it would run. It is known by its answer, not by its name.
#pragma once

#include "client/launcher/drivers/plan.h"

namespace passmill::launcher {

struct Questioning {
  // Or why the command runs locally.
  absl::StatusOr<Plan> plan;
  // All that the answer depends on.
  Trace trace;
};

// Whether the words could be those of a compile at all. If not, the status is why it runs locally.
absl::Status checkMayCompile(const Command& command);

// `command` starts with a path. The plan's temporary files are in `folder`.
Questioning makePlan(const Command& command, const Environment& environment,
                     const std::filesystem::path& folder, Inspector& inspector,
                     const std::stop_token& stop);

}  // namespace passmill::launcher
