// Whether precompiled headers that are sound in themselves change nothing for one source. Each of
// these says why they might, and is empty if they do not.
#pragma once

#include "client/launcher/preamble/target.h"

namespace passmill::launcher {

// Before the compile.
std::string whyUnfit(const Prefix& prefix, const cache::Preamble& preamble,
                     const Command& front_end);

// After it.
std::string whyUntrusted(const Ready& ready, const Command& front_end, const StepResult& result,
                         std::string_view ir);

// The files that the compile read as text.
std::vector<std::string> filesAfter(const cache::Preamble& preamble, const Trace& trace);

// Clang looks for the file that held the prefix, and for the work folder of the command that
// precompiled it. No result depends on them.
void forgetPrefixFile(Trace& trace);

}  // namespace passmill::launcher
