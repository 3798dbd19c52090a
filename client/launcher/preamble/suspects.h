// What the names of a compile's symbols show of a preamble's losses.
//
// A function for the host and the device at once may hold what one side cannot compile, such as a
// call of the other side's function. Clang puts that error off until the function is emitted, and a
// precompiled header forgets it. So a symbol that may be such a function, or the other side's, is a
// suspect until a plain compile has emitted it too, which clears it.
#pragma once

#include <set>
#include <span>

#include "cache/launcher.pb.h"
#include "client/launcher/preamble/symbols.h"

namespace passmill::launcher {

// By the names under which they are cleared.
std::set<std::string> suspectsAmong(std::span<const Symbol> symbols, bool of_host,
                                    const cache::Preamble& preamble);

// What no plain compile can clear. Empty if there is nothing.
std::string whyNamesMayDiffer(std::span<const Symbol> symbols, bool of_host,
                              const cache::Preamble& preamble);

}  // namespace passmill::launcher
