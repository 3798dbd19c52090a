#include "client/launcher/compilation.h"

#include <malloc.h>

#include "client/launcher/cache/keys.h"
#include "client/launcher/cache/outputs.h"
#include "client/launcher/drivers/question.h"
#include "client/launcher/local_runs.h"
#include "client/launcher/neighbours.h"
#include "client/launcher/run/interruption.h"
#include "support/temporary_folder.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// The compilers honour the same variables, but fail if $TMPDIR is set and empty.
fs::path parentOfWorkFolder() {
  std::error_code unusable;
  const fs::path parent = fs::temp_directory_path(unusable);
  return unusable ? "/tmp" : parent.lexically_normal();
}

// Freed memory stays with the process. That saves page faults, and the allocator never opens a file
// under its lock, which a traced thread must not.
void keepFreedMemory() {
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
}

class Compilation {
 public:
  Compilation(const Command& command, storage::DiskStore* cache, Service& service, Report& report)
      : command_(command),
        cache_(cache),
        service_(service),
        report_(report),
        places_(likelySource(command)),
        inspector_(places_, Shelf(cache)),
        memo_(inspector_, Shelf(cache)) {}

  absl::StatusOr<Served> run() {
    report_.source = likelySource(command_);
    if (absl::Status may = checkMayCompile(command_); !may.ok()) return may;
    const Digest typed = keyOfTyped(command_, places_);
    const absl::StatusOr<Remembered> known = memo_.find(typed);
    if (known.ok()) {
      if (auto served = follow(known->product.verdict())) return *std::move(served);
    }

    const Interruption interruption;
    const TemporaryFolder folder("passmill-cc-", parentOfWorkFolder());
    if (folder.path().empty()) return runLocally(kSystem, "cannot make a folder in $TMPDIR");
    Questioning asked = makePlan(command_, forChildren(command_, ownEnvironment(), folder.path()),
                                 folder.path(), inspector_, interruption.token());
    const cache::Verdict verdict = judge(asked);
    if (!known.ok() || known->product.verdict().key() != verdict.key()) {
      remember(typed, verdict, asked);
      if (auto served = follow(verdict)) return *std::move(served);
    }
    if (!asked.plan.ok()) return asked.plan.status();

    service_.wake();
    const Digest key = makeKey("command", words_);
    if (const auto found = memo_.findPublished(key, published()); found.ok()) return hit(*found);
    const std::string new_key = explainNewKey(words_, *asked.plan, places_, memo_.own());
    if (report_.reason.empty()) report_.reason = memo_.own() ? new_key : "the cache is off";
    return build(*std::move(asked.plan), key, folder.path(), interruption.token());
  }

 private:
  Shelf published() { return Shelf(memo_.own() ? service_.published() : nullptr); }

  cache::Verdict judge(Questioning& asked) {
    if (asked.plan.ok()) {
      // A command that runs whole starts from the user's variables, as a wrapper expects.
      if (asked.plan->steps.empty() || asked.plan->environment.empty()) {
        asked.plan->environment = ownEnvironment();
      }
      absl::StatusOr<std::vector<std::string>> words =
          wordsOfPlan(*asked.plan, asked.trace, inspector_);
      if (!words.ok()) asked.plan = words.status();
      words_ = std::move(words).value_or(Command());
    }
    cache::Verdict verdict;
    if (asked.plan.ok()) {
      verdict.set_key(storage::toHex(makeKey("command", words_)));
      verdict.set_source(places_.hide(asked.plan->source));
      verdict.set_output(places_.hide(asked.plan->output));
    } else {
      verdict.set_reason(std::string(reasonOf(asked.plan.status()).name));
      verdict.set_detail(std::string(asked.plan.status().message()));
      verdict.set_flag(flagOf(asked.plan.status()));
    }
    return verdict;
  }

  void remember(const Digest& typed, const cache::Verdict& verdict, const Questioning& asked) {
    const Trace& trace = asked.trace;
    if (!memo_.own() || trace.started.empty() || verdict.reason() == kSystem.name) return;
    absl::StatusOr<Facts> facts = settle(trace, inspector_);
    const bool wrapped = asked.plan.ok() && asked.plan->wrapped;
    if (!facts.ok() || !tieAnswerToPlace(*facts, wrapped, inspector_).ok()) return;
    Remembered answer{.facts = *std::move(facts), .product = {}};
    *answer.product.mutable_verdict() = verdict;
    memo_.store(typed, answer);
  }

  // Nothing, if the command has to be compiled.
  std::optional<absl::StatusOr<Served>> follow(const cache::Verdict& verdict) {
    const std::optional<Digest> key = storage::digestFromHex(verdict.key());
    if (!key) return runLocally(reasonNamed(verdict.reason()), verdict.detail(), verdict.flag());
    report_.source = places_.reveal(verdict.source());
    if (isBehindCcache()) {
      leaveCcacheNothing(places_.reveal(verdict.output()));
      return Served{.messages = {}, .left_to_ccache = true};
    }
    const absl::StatusOr<Remembered> found = memo_.find(*key);
    if (found.ok()) return hit(*found);
    report_.reason = std::string(found.status().message());
    return std::nullopt;
  }

  absl::StatusOr<Served> hit(const Remembered& found) {
    absl::StatusOr<Messages> messages = replay(found.product, places_);
    if (!messages.ok()) return messages.status();
    report_.outcome = Outcome::kHit;
    report_.reason = "";
    return Served{.messages = *std::move(messages)};
  }

  absl::StatusOr<Served> build(Plan plan, const Digest& key, const fs::path& folder,
                               const std::stop_token& stop) {
    const Workshop workshop{.folder = folder,
                            .environment = forChildren(command_, plan.environment, folder),
                            .context = contextOf(plan),
                            .disk = cache_};
    if (plan.steps.empty()) {
      plan.steps = {{.name = "compiler",
                     .command = command_,
                     .links = Links::kTraced,
                     .speaks_for_driver = true}};
      plan.messages = {};
    }
    Runner runner(workshop, inspector_, memo_, service_, static_cast<bool>(memo_.own()));
    absl::StatusOr<Execution> execution = execute(std::move(plan.steps), runner, stop);
    if (!execution.ok()) return execution.status();
    Served served{.messages = plan.messages += execution->messages};
    execution->messages = served.messages;
    if (std::error_code error; execution->status != 0 && plan.why_whole.empty()) {
      // A later step may have ended before the failure was known.
      if (fs::is_regular_file(plan.output, error)) fs::remove(plan.output, error);
      if (!plan.fails_as_its_steps) {
        return runLocally(kDiagnostics, "a step failed, and the command may have more to say");
      }
    }
    report_.outcome = Outcome::kCompiled;
    report_.status = execution->status;
    report_.why_whole = plan.why_whole;
    report_.steps = std::move(execution->steps);
    if (execution->status == 0 && memo_.own()) {
      const absl::StatusOr<Remembered> result =
          gatherResult(plan, *std::move(execution), inspector_);
      if (result.ok()) memo_.store(key, *result, published());
      report_.why_not_stored = std::string(result.status().message());
    }
    return served;
  }

  const Command& command_;
  storage::DiskStore* const cache_;
  Service& service_;
  Report& report_;
  const Places places_;
  Inspector inspector_;
  const Memo memo_;
  // Of the command's key, once the driver has answered.
  std::vector<std::string> words_;
};

}  // namespace

absl::StatusOr<Served> compile(const Command& command, storage::DiskStore* cache, Service& service,
                               Report& report) {
  keepFreedMemory();
  return Compilation(command, cache, service, report).run();
}

}  // namespace passmill::launcher
