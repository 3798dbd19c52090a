// A compile is a graph of steps. A step runs once no unfinished step has one of its inputs as an
// output. Most run a program. The others are our own work, and may answer with more steps, such as
// one for each part of a module.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>

#include "client/launcher/command.h"
#include "client/launcher/run/trace.h"
#include "toolchain/tool.h"

namespace passmill::launcher {

inline constexpr const char* kLogOfOutput = ".out";

struct Means;
struct Step;
struct StepResult;
using Steps = std::vector<Step>;

struct Step {
  // For reports.
  std::string name = {};
  std::string target = {};
  // Which job of the plain command it belongs to. Messages are shown in this order, and the first
  // failure in it is the command's. Steps that an action adds get its rank, and this on top.
  int rank = 0;

  // One of these two. The command's first word is a path.
  Command command = {};
  std::function<absl::StatusOr<Steps>()> action = {};

  // Gets the command's result by commands of its own choice, if that is quicker.
  absl::StatusOr<StepResult> (*way)(const Step&, const Means&) = nullptr;

  // Files in the work folder. Whatever else a command reads or writes, its trace shows.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};

  Links links = Links::kFollowedOnOpen;

  // Whether its outputs are worth storing apart from the whole command's.
  bool cached = false;
  // If its arguments allow, it is known by its inputs alone, and the service can run it.
  std::optional<toolchain::ToolKind> tool = {};
  // Keeps its result from commands that differ in this, though the step's words and inputs agree.
  std::string owner = {};
  // Stands for the inputs in the key, if they hold more than matters.
  std::string essence = {};
  // Stands for them where the step prints nothing, and no output holds one of the spoilers.
  std::string bare_essence = {};
  std::vector<std::string> spoilers = {};

  // If set, standard error goes to this file, and not to the user. Standard output goes to the one
  // with kLogOfOutput after this name.
  std::string log = {};
  // Its messages take the place of the earlier ones of its rank.
  bool overrules = false;
  // When it fails, its messages and its status are the plain command's. After any other failure the
  // command runs locally, so that the compiler can explain.
  bool speaks_for_driver = false;
  // If its errors hold this, the failure may be only the step's.
  std::string own_failure = {};
};

// For actions. A failure is a reason to run locally.
absl::StatusOr<std::string> readWorkFile(const std::filesystem::path& file);
absl::Status writeWorkFile(const std::filesystem::path& file, std::string_view contents);
// One of the user's files. Others see all of it or none. A device is written through, and so is a
// link, unless the program that makes such contents would replace it.
absl::Status writeOutput(const std::filesystem::path& file, std::string_view contents,
                         bool executable = false);

}  // namespace passmill::launcher
