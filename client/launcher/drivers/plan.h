// A driver turns what the compiler says that it would run into a plan.
#pragma once

#include <functional>

#include "client/launcher/cache/places.h"
#include "client/launcher/run/child.h"
#include "client/launcher/run/step.h"

namespace passmill::launcher {

// When the result may depend on the checkout's path without showing it, as in compressed data or in
// the length of __FILE__.
enum class HiddenPaths : uint8_t {
  kNever,
  // If the checkout's files are read by their full paths, and one asks for its own name.
  kWithFileMacros,
  // If they are read by their full paths.
  kWithFullPaths,
  kAlways,
};

struct Plan {
  std::string source;
  // The user's files. Either may be empty.
  std::string output;
  std::string dependency_file;

  // With none, the command runs as one step, unchanged.
  Steps steps;
  // Why there are none.
  std::string why_whole;
  Environment environment;
  // Whether the first step that fails shows how the command would. A wrapper that waits for the
  // compiler has its own answer to a failure, and nvcc's threads each print their errors.
  bool fails_as_its_steps = true;
  // Whether another program may stand before the driver. It can make anything of the working
  // folder.
  bool wrapped = true;
  // Whether nothing but shell scripts stands there, if anything does.
  bool only_shells_before_driver = false;
  // What the driver itself prints, before any step.
  Messages messages;

  // The command's words and the driver's answer, without what differs from run to run.
  std::vector<std::string> essence;
  HiddenPaths hidden_paths = HiddenPaths::kAlways;
  // Asked after the steps: whether the files between them show the checkout's path.
  std::function<bool(const Places&)> shows_path = [](const Places&) { return false; };
};

// What the compiler printed when it was asked, and how it was started.
struct Answer {
  Messages printed;
  Trace trace;
  std::filesystem::path folder;
  // The command with its response files as words of their own.
  Command words;
};

// Takes the plan's environment and more `words` from the run of `program` that gave the answer.
// Returns why its jobs cannot stand for the whole command, if they cannot: a wrapper may do more
// than call it.
std::string adoptDriver(const std::filesystem::path& program, const Answer& answer, Command& words,
                        Plan& plan);

// Those that its own words name.
std::vector<std::string> responseFilesIn(const Command& command);
// With the words of each response file after its name. A file that is not plain is left closed.
Command withResponseFiles(const Command& command);

// As GCC reads a response file: white space divides, and quotes and backslashes protect.
Command splitWords(std::string_view text);

// Whether one of these flags gives the checkout another name.
bool mapsPlaces(const Command& words, std::span<const std::string_view> flags,
                const Places& places);

}  // namespace passmill::launcher
