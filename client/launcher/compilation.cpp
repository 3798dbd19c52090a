#include "client/launcher/compilation.h"

#include <malloc.h>

#include "client/launcher/cache/keys.h"
#include "client/launcher/cache/outputs.h"
#include "client/launcher/cache/published_answer.h"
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
        memo_(inspector_, Shelf(cache)),
        published_(inspector_, service, cache != nullptr) {}

  absl::StatusOr<Served> run() {
    report_.source = likelySource(command_);
    if (absl::Status may = checkMayCompile(command_); !may.ok()) return may;
    const Digest typed = keyOfTyped(command_, places_);
    absl::StatusOr<Remembered> known = memo_.find(typed);
    if (known.ok()) {
      if (auto served = follow(known->product.verdict())) return *std::move(served);
    }

    // Before any thread starts.
    const Interruption interruption;
    if (std::optional<Remembered> answer = known.ok() ? std::nullopt : findPublishedAnswer()) {
      memo_.store(typed, *answer);
      known = *std::move(answer);
      if (auto served = follow(known->product.verdict())) return *std::move(served);
    }
    if (known.ok()) {
      if (auto served = followPublished(known->product.verdict())) return *std::move(served);
    }
    return ask(typed, known.ok() ? &known->product.verdict() : nullptr, interruption.token());
  }

 private:
  // `expected` is the verdict that has led to no result, if there was one.
  absl::StatusOr<Served> ask(const Digest& typed, const cache::Verdict* expected,
                             const std::stop_token& stop) {
    const TemporaryFolder folder(kWorkFolderPrefix, parentOfWorkFolder());
    if (folder.path().empty()) return runLocally(kSystem, "cannot make a folder in $TMPDIR");
    Questioning asked = makePlan(command_, forChildren(command_, ownEnvironment(), folder.path()),
                                 folder.path(), inspector_, stop);
    const cache::Verdict verdict = judge(asked);
    const bool is_news = expected == nullptr || expected->key() != verdict.key();
    if (is_news) {
      if (const auto answer = answerOf(verdict, asked)) memo_.store(typed, *answer);
      if (auto served = follow(verdict)) return *std::move(served);
    }
    if (!asked.plan.ok()) return asked.plan.status();

    service_.wake();
    publishAnswer(verdict, asked);
    if (auto served = is_news ? followPublished(verdict) : std::nullopt) return *std::move(served);
    const std::string new_key = explainNewKey(words_, *asked.plan, places_, memo_.own());
    if (report_.reason.empty()) report_.reason = memo_.own() ? new_key : "the cache is off";
    return build(*std::move(asked.plan), makeKey("command", words_), folder.path(), stop);
  }

  // Plain C++ must not wait for the service.
  [[nodiscard]] bool sharesAnswer() const {
    return namesDeviceCode(command_) && !has(command_, "-E");
  }

  std::optional<Remembered> findPublishedAnswer() {
    return sharesAnswer() ? published_.find(keyOfTypedAnywhere(command_, places_)) : std::nullopt;
  }

  void publishAnswer(const cache::Verdict& verdict, const Questioning& asked) {
    if (!asked.plan.ok() || !sharesAnswer() || !published_.isWritable()) return;
    std::optional<Remembered> answer = answerOf(verdict, asked);
    const absl::StatusOr<Facts> more = factsForOtherMachines(*asked.plan, asked.trace, inspector_);
    if (!answer || !more.ok()) return;
    answer->facts.MergeFrom(*more);
    tidy(answer->facts);
    published_.store(keyOfTypedAnywhere(command_, places_), *answer);
  }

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

  // Nothing, if it must not be stored.
  std::optional<Remembered> answerOf(const cache::Verdict& verdict, const Questioning& asked) {
    const Trace& trace = asked.trace;
    if (!memo_.own() || trace.started.empty() || verdict.reason() == kSystem.name) {
      return std::nullopt;
    }
    const bool wrapped = asked.plan.ok() && asked.plan->wrapped;
    absl::StatusOr<Facts> facts = factsOfAnswer(command_, trace, wrapped, inspector_);
    if (!facts.ok()) return std::nullopt;
    Remembered answer{.facts = *std::move(facts), .product = {}};
    *answer.product.mutable_verdict() = verdict;
    return answer;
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

  std::optional<absl::StatusOr<Served>> followPublished(const cache::Verdict& verdict) {
    const std::optional<Digest> key = storage::digestFromHex(verdict.key());
    const std::optional<Remembered> found = key ? published_.find(*key) : std::nullopt;
    if (!key || !found) return std::nullopt;
    memo_.store(*key, *found);
    absl::StatusOr<Served> served = hit(*found);
    report_.from_fleet = served.ok();
    return served;
  }

  absl::StatusOr<Served> hit(const Remembered& found) {
    absl::StatusOr<Messages> messages = replay(found.product, places_);
    if (!messages.ok()) return messages.status();
    report_.outcome = Outcome::kHit;
    report_.reason = "";
    report_.saved_seconds.insert(found.product.seconds().begin(), found.product.seconds().end());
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
    report_.steps = execution->steps;
    if (execution->status == 0 && memo_.own()) {
      const absl::StatusOr<Remembered> result =
          gatherResult(plan, *std::move(execution), inspector_);
      if (result.ok()) {
        memo_.store(key, *result);
        published_.store(key, *result);
      }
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
  const PublishedMemo published_;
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
