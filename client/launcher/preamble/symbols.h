// A function for the host and the device at once may hold what one side cannot compile, such as a
// call of the other side's function. Clang puts that error off until the function is emitted, and a
// precompiled header forgets it. So IR that has such a function is trusted only after a plain
// compile has emitted the same function.
#pragma once

#include <set>

#include "cache/launcher.pb.h"

namespace passmill::launcher {

// What must be cleared by a plain compile. `ir` is the device's text or the host's bitcode.
std::set<std::string> suspectsIn(std::string_view ir, const cache::Preamble& preamble);

// Clang numbers types without a name as it meets them, and a precompiled header changes when.
bool hasUnnamedTypes(std::string_view ir);

// Whether the name of a symbol may hold this one.
bool mayHaveSymbol(std::string_view ir, std::string_view name);

// Whether a string in it may hold this text.
bool mayHoldText(std::string_view ir, std::string_view text);

bool isBitcode(std::string_view ir);

}  // namespace passmill::launcher
