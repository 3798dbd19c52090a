// A back end that reads IR knows neither the place of a warning nor the pragmas around it, so what
// it prints is never shown. If it has printed anything, the whole line runs too, only for its
// messages. The usual warning is "loop not unrolled", and the usual reason for it to go unseen is a
// pragma. The preprocessor shows that at a fraction of the cost.
#pragma once

#include <set>

#include "client/launcher/run/step.h"

namespace passmill::launcher {

// The step that sees to the messages of `compile`, whose back ends wrote `logs`. With `always`,
// the whole line runs even if they are silent.
Step wordWarnings(const Command& compile, const std::string& target, std::vector<std::string> logs,
                  bool always = false);

// Whether each of these functions is surely defined where a pragma ignores -Wpass-failed.
bool ignoresFailedPasses(std::string_view preprocessed, const std::set<std::string>& symbols);

}  // namespace passmill::launcher
