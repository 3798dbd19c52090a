#include "server/observe/build_metrics.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <span>

#include "support/results.h"
#include "support/text.h"

namespace passmill::server {
namespace {

constexpr const char* kOther = "other";
constexpr std::array kOutcomes = {"hit", "compiled", "local"};
constexpr std::array kLocalReasons = {"compiler", "link",   "flag",       "untraceable",
                                      "refused",  "system", "diagnostics"};
constexpr std::array kLauncherSteps = {
    "preprocess",     "cudafe++",      "cicc",      "ptxas",    "fatbinary",
    "empty fatbin",   "host compile",  "front end", "bitcode",  "back end",
    "device compile", "lld",           "bundle",    "messages", "pragmas",
    "host front end", "host back end", "compiler",  kOther};
constexpr std::array kWantedKinds = {"cicc", "ptxas", "clang", "passmill"};
constexpr std::array kMakers = {"CUDA", "ROCm", "AMD", "Debian", "Ubuntu", "LLVM"};
// More than any client has to report in one call.
constexpr double kMaxAmount = 1e9;
constexpr int kMaxMissingTools = 8;

std::string oneOf(std::span<const char* const> known, const std::string& word) {
  return std::ranges::count(known, word) > 0 ? word : kOther;
}

// A pull request's token may have the name of the main branch's.
std::string budgetOf(const Tenant& tenant) {
  return tenant.name + (tenant.mayPublish() ? " publish" : "");
}

LabelBudget::Remove removingFrom(prometheus::Family<prometheus::Counter>& family) {
  return [&family](const prometheus::Labels& labels) { family.Remove(&family.Add(labels)); };
}

auto& countersOf(Metrics& metrics, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(metrics.registry());
}

// "gfx90a:xnack-" is gfx90a.
std::string chipLabel(const std::string& target) {
  constexpr size_t kMaxBytes = 16;
  std::string chip = target.substr(0, target.find(':'));
  const bool known = chip.starts_with("gfx") || chip.starts_with("sm_") ||
                     chip.starts_with("compute_") || chip.starts_with("lto_");
  return known && chip.size() <= kMaxBytes && isMadeOf(chip, "_-") ? chip : kOther;
}

// Such as "CUDA 13.0.88".
std::string versionLabel(const std::string& version) {
  constexpr size_t kMaxBytes = 24;
  const size_t space = version.find(' ');
  const bool known = version.size() <= kMaxBytes && space != std::string::npos &&
                     std::ranges::count(kMakers, version.substr(0, space)) > 0 &&
                     version.find_first_not_of("0123456789.", space + 1) == std::string::npos;
  return known ? version : "";
}

// As many digits as the launcher's reports show.
std::string digestLabel(const std::string& digest) {
  constexpr size_t kDigits = 12;
  std::string start = digest.substr(0, kDigits);
  return std::ranges::all_of(start, absl::ascii_isxdigit) ? start : kOther;
}

// Without its value, which may be a path or a secret.
std::string flagLabel(const std::string& flag) {
  constexpr size_t kMaxBytes = 48;
  std::string name = flag.substr(0, flag.find_first_of("=, /"));
  if (name.size() > 2 && name[0] == '-' &&
      std::string_view("DILU").find(name[1]) != std::string::npos) {
    name.resize(2);
  }
  const bool is_flag = name.starts_with('-') && name.size() <= kMaxBytes && isMadeOf(name, "_-+#");
  return is_flag || flag.empty() ? name : kOther;
}

}  // namespace

BuildMetrics::BuildMetrics(Metrics& metrics)
    : metrics_(metrics),
      steps_(countersOf(metrics, "passmill_tool_steps_total", "Steps of builds, by tool.")),
      commands_(countersOf(metrics, kCommandsMetric,
                           "Commands of passmill cc, and why they ran locally.")),
      published_(countersOf(metrics, "passmill_published_total",
                            "Entries that clients published or looked up.")),
      hits_(
          countersOf(metrics, kHitsMetric, "Commands that were hits, by the cache that had them.")),
      saved_(countersOf(metrics, kSavedMetric, "Time that builds did not spend again, by step.")),
      missing_tools_(countersOf(metrics, kMissingToolsMetric,
                                "Commands that wanted a tool which the service lacks.")),
      flags_(removingFrom(commands_)),
      tools_(removingFrom(missing_tools_)) {
  // A rate needs the zero before the first.
  for (const char* outcome : kOutcomes) {
    commands_.Add({{"outcome", outcome}, {"reason", ""}, {"flag", ""}});
  }
  for (const char* reason : kLocalReasons) {
    commands_.Add({{"outcome", "local"}, {"reason", reason}, {"flag", ""}});
  }
  for (const char* cache : {"fleet", "own"}) hits_.Add({{"cache", cache}});
  for (const char* step : kLauncherSteps) saved_.Add({{"step", step}});
  for (const char* tool : {"cicc", "ptxas", "clang"}) {
    steps_.Add({{"tool", tool}, {"outcome", "ok"}, {"cached", "false"}});
  }
  for (const char* event : {"stored", "hit", "miss"}) published_.Add({{"event", event}});
}

void BuildMetrics::countStep(const Tenant& tenant, const v1::Tool& tool, const std::string& target,
                             const v1::Result& result, Source source) {
  std::string chip = chipLabel(target);
  {
    const std::scoped_lock lock(mutex_);
    if (!chips_.admit(budgetOf(tenant), {{"target", chip}})) chip = kOther;
    const std::string digest = digestLabel(tool.digest());
    tools_.removeIf([&](const prometheus::Labels& one) { return one.at("digest") == digest; });
  }
  metrics_.countResult(tenant.space, chip, result, source);
  steps_
      .Add({{"tool", tool.kind()},
            {"outcome", enumWord(v1::Outcome_Name(result.outcome()))},
            {"cached", result.cached() ? "true" : "false"}})
      .Increment();
}

void BuildMetrics::countCommand(const Tenant& tenant, const v1::CountCommandRequest& counts) {
  countOutcome(tenant, counts);
  countHits("own", std::min(static_cast<double>(counts.own_hits()), kMaxAmount));
  for (const auto& [step, seconds] : counts.saved_seconds()) {
    // One NaN would spoil a counter for good.
    if (seconds > 0 && seconds < kMaxAmount) {
      saved_.Add({{"step", oneOf(kLauncherSteps, step)}}).Increment(seconds);
    }
  }
  for (int i = 0; i < std::min(counts.missing_tools_size(), kMaxMissingTools); ++i) {
    countMissing(tenant, counts.missing_tools(i));
  }
}

void BuildMetrics::countOutcome(const Tenant& tenant, const v1::CountCommandRequest& counts) {
  if (counts.outcome() == "hit") {
    countHits("fleet", 1);
    return;
  }
  const bool local = counts.outcome() == "local";
  prometheus::Labels labels = {{"outcome", oneOf(kOutcomes, counts.outcome())},
                               {"reason", local ? oneOf(kLocalReasons, counts.reason()) : ""},
                               {"flag", local ? flagLabel(counts.flag()) : ""}};
  std::string& flag = labels["flag"];
  const std::scoped_lock lock(mutex_);
  if (!flag.empty() && flag != kOther && !flags_.admit(budgetOf(tenant), labels)) flag = kOther;
  commands_.Add(labels).Increment();
}

void BuildMetrics::countHits(const char* cache, double hits) {
  commands_.Add({{"outcome", "hit"}, {"reason", ""}, {"flag", ""}}).Increment(hits);
  hits_.Add({{"cache", cache}}).Increment(hits);
}

void BuildMetrics::countMissing(const Tenant& tenant,
                                const v1::CountCommandRequest::MissingTool& missing) {
  prometheus::Labels labels = {{"tool", oneOf(kWantedKinds, missing.tool().kind())},
                               {"version", versionLabel(missing.version())},
                               {"digest", digestLabel(missing.tool().digest())}};
  const std::scoped_lock lock(mutex_);
  if (!tools_.admit(budgetOf(tenant), labels)) {
    labels["version"] = "";
    labels["digest"] = kOther;
  }
  missing_tools_.Add(labels).Increment();
}

void BuildMetrics::countPublished(const char* event) {
  published_.Add({{"event", event}}).Increment();
}

}  // namespace passmill::server
