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
    absl::StatusOr<Ended> ended = runChild({.command = question,
                                            .environment = environment,
                                            .work_folder = folder,
                                            .inspector = &inspector},
                                           stop);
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
      return {.plan = driver.plan({.printed = std::move(ended->messages),
                                   .trace = std::move(ended->trace),
                                   .folder = folder,
                                   .words = std::move(words)},
                                  inspector.places()),
              .trace = std::move(trace)};
    }
    // It took the question, as GCC does, and is something else.
    if (ended->status == 0) break;
  }
  return {.plan = runLocally(kOtherCompiler, programOf(command) + " is neither Clang nor nvcc"),
          .trace = std::move(trace)};
}

}  // namespace passmill::launcher
