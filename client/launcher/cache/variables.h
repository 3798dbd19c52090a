// Which environment variables go into a key. No system call shows that a program reads one.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "client/launcher/command.h"

namespace passmill::launcher {

// For the driver's answer, which any wrapper may have shaped: all but those that differ between two
// shells or two CI jobs and mean nothing to a compiler. Sorted.
Environment allThatMayMatter(Environment environment);

// For the steps that the answer names: those that compilers are known to read. Sorted.
Environment readByCompilers(Environment environment);

// For the answer of a driver that no wrapper stands before: those, and all that Clang's driver and
// nvcc are known to read, but the PATH. Sorted.
Environment readByDrivers(Environment environment);

// All that a script may read, going by its text.
std::set<std::string> variablesNamedIn(std::string_view script);

// This CPU's model and features, which -march=native goes by.
std::string cpuIdentity();

// It is part of a command's keys, so that turning it off gives a result that owes nothing to it.
bool mayPrecompile();

}  // namespace passmill::launcher
