// A command has two keys. The first is of what was typed, and leads to the second without starting
// the compiler. The second is of the driver's answer, and leads to the result. So where a wrapper
// or an unknown variable may matter, it costs a question to the driver, and not a compile.
#pragma once

#include "client/launcher/cache/shelf.h"
#include "client/launcher/drivers/plan.h"

namespace passmill::launcher {

Digest keyOfTyped(const Command& command, const Places& places);
// The first key as it is published, without what differs between machines. See published_answer.h.
Digest keyOfTypedAnywhere(const Command& command, const Places& places);

// What a step that sees this machine depends on, beside its words and the files that it reads.
std::vector<std::string> contextOf(const Plan& plan);

// What the second key is made of. `question` is the trace of the driver's answer.
absl::StatusOr<std::vector<std::string>> wordsOfPlan(const Plan& plan, const Trace& question,
                                                     Inspector& inspector);

// Says which of the words differs from the last time that this output was compiled, and keeps them
// for the next.
std::string explainNewKey(const std::vector<std::string>& words, const Plan& plan,
                          const Places& places, Shelf shelf);

}  // namespace passmill::launcher
