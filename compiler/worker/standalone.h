#pragma once

namespace passmill::compiler {

// Runs one request in this process, without a daemon or a cache, for a debugger or a test. Returns
// the exit status: 0, 1 if a target failed, or 2 for a mistake in the command.
int runStandalone(int argc, const char* const* argv);

}  // namespace passmill::compiler
