#include "client/launcher/drivers/question.h"

#include <algorithm>
#include <array>

#include "client/launcher/drivers/clang.h"
#include "client/launcher/drivers/nvcc.h"
#include "client/launcher/local_runs.h"

namespace passmill::launcher {
namespace {

struct Driver {
  const char* question;
  bool (*recognizes)(std::string_view printed);
  absl::StatusOr<Plan> (*plan)(const Answer& answer, const Places& places);
};

constexpr Driver kClang{"-###", isClangsAnswer, planClang};
constexpr Driver kNvcc{"--dryrun", isNvccsAnswer, planNvcc};

// With --threads, nvcc sends each command's messages to files with random names. It prints the
// commands in any order, and version 12 then fails to open those files.
bool showsThreads(const Ended& ended) {
  return ended.messages.standard_error.find("_stdout 2>") != std::string::npos;
}

// nvcc reads this variable last, so it also overrules a wrapper or a response file.
absl::StatusOr<Ended> askForOneThread(ChildSpec spec, const std::stop_token& stop) {
  constexpr const char* kLastFlags = "NVCC_APPEND_FLAGS";
  constexpr std::string_view kWarning =
      "nvcc warning : incompatible redefinition for option 'threads', the last value of this "
      "option was used\n";
  setVariable(spec.environment, kLastFlags,
              variableIn(spec.environment, kLastFlags) + " --threads=1");
  absl::StatusOr<Ended> ended = runChild(spec, stop);
  if (!ended.ok()) return ended;
  std::string& printed = ended->messages.standard_error;
  if (const size_t at = printed.rfind(kWarning); at != std::string::npos) {
    printed.erase(at, kWarning.size());
  }
  return ended;
}

}  // namespace

absl::Status checkMayCompile(const Command& command) {
  // Another program might take our question for anything.
  constexpr auto kSigns = std::to_array<std::string_view>({"-x", "@", "--options-file", "-optf"});
  if (has(command, "-c") || !likelySource(command).empty() ||
      !wordStarting(command, kSigns).empty()) {
    return absl::OkStatus();
  }
  const bool has_objects = std::ranges::any_of(command, [](const std::string& word) {
    return word.ends_with(".o") || word.ends_with(".a");
  });
  return has_objects ? runLocally(kLink, "the command links")
                     : runLocally(kNoDeviceCode, "the command names no source");
}

Questioning makePlan(const Command& command, const Environment& environment,
                     const std::filesystem::path& folder, Inspector& inspector,
                     const std::stop_token& stop) {
  // The name only saves asking twice.
  const bool likely_nvcc = programOf(command).find("nvcc") != std::string::npos;
  Trace trace;
  for (const Driver& driver : likely_nvcc ? std::array{kNvcc, kClang} : std::array{kClang, kNvcc}) {
    Command question = command;
    // After "--" it would be a file's name.
    question.insert(std::ranges::find(question, "--"), driver.question);
    const ChildSpec spec{.command = question,
                         .environment = environment,
                         .work_folder = folder,
                         .inspector = &inspector};
    absl::StatusOr<Ended> ended = runChild(spec, stop);
    const bool has_threads = ended.ok() && showsThreads(*ended);
    if (has_threads) ended = askForOneThread(spec, stop);
    if (!ended.ok()) return {.plan = ended.status(), .trace = {}};
    trace = ended->trace;
    const bool recognized = driver.recognizes(ended->messages.standard_error) ||
                            driver.recognizes(ended->messages.standard_output);
    if (recognized && ended->status != 0) {
      return {.plan = runLocally(kDiagnostics, "the compiler's driver refuses the command"),
              .trace = {}};
    }
    if (recognized) {
      Command words = withResponseFiles(command);
      words.emplace_back(driver.question);
      absl::StatusOr<Plan> plan = driver.plan({.printed = std::move(ended->messages),
                                               .trace = std::move(ended->trace),
                                               .folder = folder,
                                               .words = std::move(words)},
                                              inspector.places());
      if (plan.ok() && has_threads) plan->fails_as_its_steps = false;
      return {.plan = std::move(plan), .trace = std::move(trace)};
    }
    // It took the question, as GCC does, and is something else.
    if (ended->status == 0) break;
  }
  return {.plan = runLocally(kOtherCompiler, programOf(command) + " is neither Clang nor nvcc"),
          .trace = std::move(trace)};
}

}  // namespace passmill::launcher
