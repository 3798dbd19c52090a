// A driver's answer, for a machine that is not to start the driver.
//
// In the user's own folder an answer is kept under all the variables. No two CI jobs have the same
// ones, so a published answer is kept under only those that drivers read. What else it depends on
// becomes facts. The PATH, for one, counts only by the programs that were looked for on it.
#pragma once

#include "client/launcher/drivers/plan.h"

namespace passmill::launcher {

// Those further facts, for the plan that came of the `question`. It fails if a wrapper may have
// read any variable.
absl::StatusOr<Facts> factsForOtherMachines(const Plan& plan, const Trace& question,
                                            Inspector& inspector);

}  // namespace passmill::launcher
