// Clang, for HIP, CUDA and OpenMP offload, by what `-###` prints.
#pragma once

#include "client/launcher/drivers/plan.h"

namespace passmill::launcher {

bool isClangsAnswer(std::string_view printed);
absl::StatusOr<Plan> planClang(const Answer& answer, const Places& places);

// Takes the jobs and the preamble out of `printed`, which leaves what the driver itself would
// print.
std::vector<Command> takeClangJobs(std::string& printed);

}  // namespace passmill::launcher
