// Gets the outputs of one command step: from a cache, from the service, or by running it here.
#pragma once

#include <map>

#include "client/launcher/cache/published_memo.h"
#include "client/launcher/run/child.h"
#include "client/launcher/run/cpus.h"
#include "client/launcher/run/step.h"
#include "client/launcher/service.h"
#include "storage/disk_store.h"

namespace passmill::launcher {

enum class Where : uint8_t { kCache, kService, kHere };

struct StepResult {
  int status = 0;
  Messages messages;
  Where where = Where::kHere;
  // How long it took to make, here or elsewhere, now or earlier. 0 if that is the step's own time.
  double cost_seconds = 0;
  // Why a step that the service could have run did not run there.
  std::string why_here;
  // What became of precompiled headers.
  std::string preamble;
  // What it depends on beside its inputs. Steps read much the same files, so a trace is left to be
  // settled with the others, unless the step's own result is stored.
  absl::StatusOr<Facts> facts = Facts();
  Trace trace;
};

// What all the steps of a command share.
struct Workshop {
  std::filesystem::path folder;
  Environment environment;
  // What goes into the key of a step that sees the user's machine, beside its own words.
  std::vector<std::string> context;
  // The user's cache folder. Null if the cache is off.
  storage::DiskStore* disk = nullptr;
};

// What a step's own way may use.
struct Means {
  const Workshop& workshop;
  Inspector& inspector;
  const Memo& memo;
  Cpus::Claim& cpu;
  const std::stop_token& stop;
  // Here, and traced.
  std::function<absl::StatusOr<StepResult>(const Command&)> run;
};

// Many threads may use it at once.
class Runner {
 public:
  Runner(const Workshop& workshop, Inspector& inspector, const Memo& memo, Service& service,
         bool use_cache)
      : workshop_(workshop),
        inspector_(inspector),
        memo_(memo),
        service_(service),
        published_(inspector, service, use_cache),
        use_cache_(use_cache) {}

  absl::StatusOr<StepResult> run(const Step& step, Cpus::Claim& cpu, const std::stop_token& stop);

 private:
  struct Portable {
    toolchain::Tool tool;
    toolchain::ToolCall call;
    // Holds its inputs and its outputs.
    std::filesystem::path folder;
    // To run here: see source_stamps.h.
    bool needs_users_folder = false;
  };

  absl::StatusOr<Portable> asPortable(const Step& step, toolchain::ToolKind kind);
  absl::StatusOr<StepResult> runPortable(const Step& step, const Portable& portable,
                                         Cpus::Claim& cpu, const std::stop_token& stop);
  absl::StatusOr<ToolRun> runOnService(const Step& step, const Portable& portable, Cpus::Claim& cpu,
                                       const std::stop_token& stop);
  absl::StatusOr<StepResult> runTraced(const Step& step, Cpus::Claim& cpu,
                                       const std::stop_token& stop);
  // The one for a bare essence comes first.
  absl::StatusOr<std::vector<Digest>> keysOf(const Step& step) const;
  void noteMissing(const toolchain::Tool& tool);

  const Workshop& workshop_;
  Inspector& inspector_;
  const Memo& memo_;
  Service& service_;
  const PublishedMemo published_;
  const bool use_cache_;

  std::mutex mutex_;
  std::map<std::string, absl::StatusOr<toolchain::Tool>> tools_;
  std::set<Digest> missing_;
};

}  // namespace passmill::launcher
