// The `clang -cc1` lines that make, test and use precompiled headers, from a front end's line.
#pragma once

#include "client/launcher/command.h"

namespace passmill::launcher {

// The name of the file that holds a prefix. Messages and dependencies must never show it.
inline constexpr std::string_view kPrefixFileName = "passmill-prefix.h";

// Why this compiler or these flags rule them out. Empty if they do not.
std::string whyNoPreamble(const Command& front_end);

// Without what differs between the sources of one target.
Command sharedWordsOf(const Command& front_end);

// For another source or output. It writes no dependency file.
Command lineFor(Command front_end, const std::string& source, const std::string& output);

// With these flags in place of those that ask for IR.
Command withAction(Command front_end, const Command& flags);

Command withFlags(Command line, const Command& flags);

// With these rules, and no phony targets.
Command withDependencyFile(Command line, const std::string& file);

}  // namespace passmill::launcher
