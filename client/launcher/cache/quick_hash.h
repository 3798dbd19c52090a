// XXH3's 128 bits, for the 200 MB of a compiler that a new machine must read before its first hit.
// That takes a fifth of SHA-256's time, or less on a CPU without instructions for SHA.
//
// Two files with one hash do not come about by chance, but can be made on purpose. So it is only
// for installed programs and libraries: whoever chooses those can make any object anyway.
#pragma once

#include <optional>
#include <string>

namespace passmill::launcher {

// Nothing if the file cannot be read, or is not ELF.
std::optional<std::string> quickHashOfProgram(const std::string& path);

}  // namespace passmill::launcher
