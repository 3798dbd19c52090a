// The result of a whole command, as it is stored and as it is given back.
#pragma once

#include "client/launcher/drivers/plan.h"
#include "client/launcher/run/executor.h"

namespace passmill::launcher {

// Its files, messages and facts, or why it must not be stored.
absl::StatusOr<Remembered> gatherResult(const Plan& plan, Execution execution,
                                        Inspector& inspector);

// The facts of the driver's answer to the command. They tie it to this checkout if it came through
// a wrapper, or if a file that was read names the checkout: in another, such a file would still
// lead here. The command's response files do not, since they count with markers, as its words do.
absl::StatusOr<Facts> factsOfAnswer(const Command& command, const Trace& question, bool wrapped,
                                    Inspector& inspector);

// Writes the files, and returns the messages.
absl::StatusOr<Messages> replay(const Product& product, const Places& places);

// Breaks the lines of Clang's dependency file where Clang would for these paths.
std::string rewrapClangRules(std::string_view rules);

}  // namespace passmill::launcher
