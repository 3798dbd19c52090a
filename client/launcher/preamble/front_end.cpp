#include "client/launcher/preamble/front_end.h"

#include <algorithm>
#include <ranges>

#include "client/launcher/cache/variables.h"
#include "client/launcher/preamble/dependencies.h"
#include "client/launcher/preamble/fit.h"
#include "client/launcher/preamble/idle_includes.h"
#include "client/launcher/preamble/ir_order.h"
#include "client/launcher/preamble/lines.h"
#include "client/launcher/preamble/making.h"
#include "client/launcher/preamble/suspects.h"
#include "partition/stable_hash.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

// Of making a preamble, in one compile.
constexpr int kMaxTries = 3;
// Of one source's prefixes, before all but the empty one are given up.
constexpr int kMaxRefusals = 4;
// After a compile that was run twice in vain, so many of that source do not try again.
constexpr uint32_t kCompilesWithout = 8;
// Making larger IR again would take longer than compiling the prefix alone.
constexpr size_t kMaxKeptIrBytes = 2 << 20;

class FrontEnd {
 public:
  FrontEnd(const Command& line, const Means& means)
      : line_(line),
        means_(means),
        target_(line, means),
        ir_file_(valueOf(line, "-o")),
        folder_(fs::path(ir_file_).parent_path() / "preamble") {
    const auto read = [&](const std::string& path) {
      return means.inspector.notice(Fact::QUESTION_CONTENTS, path) ? readFile(path).value_or("")
                                                                   : "";
    };
    prefixes_ = PrefixFinder(line, read).prefixesOf(line.back());
  }

  absl::StatusOr<StepResult> run() {
    look();
    if (demand()) make();
    absl::StatusOr<StepResult> result = ready_ ? runAfter(*ready_) : means_.run(line_);
    if (!result.ok()) return result;
    result->preamble = note_;
    if (result->status == 0) noteSighting(*result);
    return result;
  }

 private:
  [[nodiscard]] std::string link() const { return folder_ / "link.pch"; }

  // Finds the longest preamble that fits, and the longer prefixes that are still worth a try.
  void look() {
    ready_.reset();
    candidates_.clear();
    // After a costly refusal, the next try ends before the project's last headers, and the one
    // after that is the empty prefix.
    bool before_project = false;
    bool only_empty = false;
    std::string culprit;
    int refusals = 0;
    for (const Prefix& prefix : std::views::reverse(prefixes_)) {
      if (prefix.skipped.size() >= never_skip_ || std::ranges::count(prefix.items, culprit) > 0)
        continue;
      std::optional<Ready> found = target_.find(prefix);
      if (found && !maySkip(prefix)) continue;
      if (found && !found->preamble.refusal().empty()) {
        note_ = "not used: " + found->preamble.refusal();
        (prefix.endsInProject() ? before_project : only_empty) |= found->preamble.costly();
        only_empty |= ++refusals == kMaxRefusals;
        if (!found->preamble.culprit().empty()) culprit = found->preamble.culprit();
      } else if (const std::string why = found ? whyUnfit(prefix, found->preamble, line_) : "";
                 !why.empty()) {
        note_ = "not used: " + why;
      } else if (found && target_.linkFile(found->preamble, link())) {
        ready_ = std::move(found);
        return;
      } else if (!(before_project && prefix.endsInProject()) &&
                 (!only_empty || prefix.items.empty())) {
        candidates_.insert(candidates_.begin(), &prefix);
      }
    }
  }

  bool maySkip(const Prefix& prefix) {
    const size_t count = prefix.skipped.size();
    if (count > 0 && !areIdle(prefix.skipped, line_, folder_, target_, means_)) never_skip_ = count;
    return count < never_skip_;
  }

  std::optional<Demand> demand() {
    const cache::Sightings sightings = target_.sightings();
    while (true) {
      std::erase_if(candidates_,
                    [&](auto* prefix) { return prefix->skipped.size() >= never_skip_; });
      std::optional<Demand> wanted = demandFor(candidates_, ready_.has_value(), line_, sightings);
      if (!wanted || maySkip(*wanted->prefix)) return wanted;
    }
  }

  void make() {
    const UniqueFd turn = target_.takeTurn();
    for (int tries = 0; turn; ++tries) {
      look();
      const std::optional<Demand> wanted = made_ || tries == kMaxTries ? std::nullopt : demand();
      if (!wanted) return;
      const absl::StatusOr<Ready> made =
          makePreamble(*wanted, ready_ ? &*ready_ : nullptr, line_, folder_, target_, means_);
      made_ = made.ok() && made->preamble.refusal().empty();
      if (!made.ok()) note_ = "not used: " + std::string(made.status().message());
      if (made.ok() && !made_) {
        if (made->preamble.costly()) tries = kMaxTries - 1;
        continue;
      }
      cache::Sightings sightings = target_.sightings();
      forget(*wanted->prefix, /*served=*/made_, sightings);
      target_.store(sightings);
    }
  }

  // Gives the IR and the dependency file the form that they have without a preamble.
  bool restore(const Ready& ready, const std::string& ir, const std::string& rules_file) {
    if (!ready.preamble.order().empty()) {
      const Command order(ready.preamble.order().begin(), ready.preamble.order().end());
      const std::optional<std::string> restored = restoreOrder(ir, order);
      if (!restored || !writeWorkFile(ir_file_, *restored).ok()) return false;
    }
    if (!has(line_, "-dependency-file")) return true;
    const std::optional<std::string> rules =
        plainRules(readFile(rules_file).value_or(""), line_.back(), ready.prefix, ready.preamble,
                   has(line_, "-MP"));
    return rules && writeOutput(valueOf(line_, "-dependency-file"), *rules).ok();
  }

  absl::StatusOr<StepResult> runAfter(const Ready& ready) {
    cache::Experience experience = target_.experienceOf(ready.preamble);
    auto& misfits = *experience.mutable_misfits();
    const uint64_t source = partition::stableHash(line_.back());
    if (misfits.contains(source)) {
      if (--misfits[source] == 0) misfits.erase(source);
      target_.store(ready.preamble, experience);
      note_ = "not used: it was of no use to this source lately";
      return means_.run(line_);
    }

    const std::string rules_file = folder_ / "source.d";
    Command line = withFlags(line_, {"-include-pch", link()});
    if (has(line, "-dependency-file")) line = withDependencyFile(std::move(line), rules_file);
    absl::StatusOr<StepResult> ours = means_.run(line);
    if (!ours.ok()) return ours;
    const std::string ir = readFile(ir_file_).value_or("");
    const std::optional<std::vector<Symbol>> symbols = symbolsOf(ir);
    std::string why = "the compile fails";
    std::set<std::string> suspects;
    if (ours->status == 0 && symbols) {
      why = whyUntrusted(ready, line_, *ours, ir);
      if (why.empty()) why = whyNamesMayDiffer(*symbols, isBitcode(ir), ready.preamble);
      suspects = suspectsAmong(*symbols, isBitcode(ir), ready.preamble);
    }
    for (const std::string& symbol : experience.cleared()) suspects.erase(symbol);
    if (why.empty() && suspects.empty()) {
      if (restore(ready, ir, rules_file)) {
        note_ = made_ ? "made" : "used";
        forgetPrefixFile(ours->trace);
        ours->facts = ready.facts;
        return ours;
      }
      why = "its outputs are not as expected";
    }

    note_ = "not used: " + (why.empty() ? "it is the first to emit " + *suspects.begin() : why);
    absl::StatusOr<StepResult> plain = means_.run(line_);
    if (!plain.ok() || plain->status != 0) return plain;
    experience = target_.experienceOf(ready.preamble);
    if (why.empty() && plain->messages.standard_error == ours->messages.standard_error) {
      for (const std::string& symbol : suspects) experience.add_cleared(symbol);
    } else {
      (*experience.mutable_misfits())[source] = kCompilesWithout;
    }
    target_.store(ready.preamble, experience);
    return plain;
  }

  void noteSighting(const StepResult& result) const {
    if (candidates_.empty()) return;
    std::vector<std::string> headers =
        filesAfter(ready_ ? ready_->preamble : cache::Preamble(), result.trace);
    std::erase(headers, line_.back());
    if (bytesOfFiles(headers) < kManyHeaderBytes) return;
    cache::Sightings sightings = target_.sightings();
    const std::string name = addSighting(line_, prefixes_, start_nanos_, sightings);
    target_.store(sightings);
    std::optional<std::string> ir = readFile(ir_file_, kMaxKeptIrBytes);
    if (!ir || ir->size() == kMaxKeptIrBytes) return;
    Product product;
    product.add_files()->set_contents(*std::move(ir));
    product.set_standard_error(result.messages.standard_error);
    target_.storeIr(name, product);
  }

  const Command& line_;
  const Means& means_;
  const Target target_;
  const std::string ir_file_;
  const fs::path folder_;
  const int64_t start_nanos_ =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  std::vector<Prefix> prefixes_;

  std::optional<Ready> ready_;
  // The shortest first.
  std::vector<const Prefix*> candidates_;
  // So many of the first lines are known not to be idle.
  size_t never_skip_ = SIZE_MAX;
  bool made_ = false;
  std::string note_;
};

}  // namespace

absl::StatusOr<StepResult> runFrontEnd(const Step& step, const Means& means) {
  if (means.workshop.disk == nullptr || !mayPrecompile()) return means.run(step.command);
  const std::string why = whyNoPreamble(step.command);
  if (why.empty()) return FrontEnd(step.command, means).run();
  absl::StatusOr<StepResult> result = means.run(step.command);
  if (result.ok()) result->preamble = "not used: " + why;
  return result;
}

}  // namespace passmill::launcher
