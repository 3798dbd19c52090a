// Finding the real compiler among links to passmill and other caches, and living with those caches.
//
// ccache and sccache miss some of what a GPU file depends on, so they must never serve its object.
// Between passmill and the compiler they are left out for GPU files, and kept for all others. In
// front of passmill, each is made to run it every time.
#pragma once

#include <absl/status/statusor.h>

#include "client/launcher/command.h"

namespace passmill::launcher {

struct Invocation {
  // As it was typed. A command that generates no device code runs so.
  Command typed;
  // Without other caches.
  Command compiler;
};

// Each starts with a path, unless no such program is on the PATH.
Invocation findCompiler(const Command& command);

// Whether its words alone show that it is about a GPU file.
bool namesDeviceCode(const Command& command);

// Whether the command starts with the launcher once more, as when two settings each name it.
bool startsLauncher(const Command& command);

// Whether one of our own commands has started this one, through a link on the PATH.
bool isNested();

// For the programs that a command starts: temporary files go to `folder`, and no cache interferes.
Environment forChildren(const Command& command, Environment environment,
                        const std::filesystem::path& folder);

// Replaces this process. If that fails, returns what a shell would.
int become(const Command& command, bool without_caches);

// Whether ccache has started this command, and would store its output.
bool isBehindCcache();

// To be followed by an exit with status 0. ccache then finds no object, stores nothing, and
// replaces itself with the same command.
void leaveCcacheNothing(const std::filesystem::path& output);

// In `sccache passmill cc COMPILER`, sccache asks passmill which compiler it is. If these arguments
// are that question, prints an answer after which sccache runs every command unchanged.
bool answerSccache(const Command& arguments);

// sccache takes a link to passmill for the compiler, and keys on what it preprocesses. If this
// command does that for a GPU file, prints a first line that makes the key a miss.
void spoilSccachesKey(const Command& command);

}  // namespace passmill::launcher
