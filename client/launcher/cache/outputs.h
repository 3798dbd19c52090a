// The result of a whole command, as it is stored and as it is given back.
#pragma once

#include "client/launcher/drivers/plan.h"
#include "client/launcher/run/executor.h"

namespace passmill::launcher {

// Its files, messages and facts, or why it must not be stored.
absl::StatusOr<Remembered> gatherResult(const Plan& plan, Execution execution,
                                        Inspector& inspector);

// Ties the facts of a driver's answer to this checkout if it came through a wrapper, or if one of
// the files that were read names the checkout: in another, such a file would still lead here.
absl::Status tieAnswerToPlace(Facts& facts, bool wrapped, Inspector& inspector);

// Writes the files, and returns the messages.
absl::StatusOr<Messages> replay(const Product& product, const Places& places);

// Breaks the lines of Clang's dependency file where Clang would for these paths.
std::string rewrapClangRules(std::string_view rules);

}  // namespace passmill::launcher
