// nvcc, by what `--dryrun` prints.
#pragma once

#include "client/launcher/drivers/plan.h"

namespace passmill::launcher {

bool isNvccsAnswer(std::string_view printed);
absl::StatusOr<Plan> planNvcc(const Answer& answer, const Places& places);

// The words of a line that nvcc would hand to the shell. Nothing if the shell would do more with it
// than take off quotes and put in variables.
std::optional<Command> splitShellLine(std::string_view line, const Environment& environment);

}  // namespace passmill::launcher
