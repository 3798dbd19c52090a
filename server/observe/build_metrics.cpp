#include "server/observe/build_metrics.h"

#include <algorithm>
#include <array>

#include "support/results.h"
#include "support/text.h"

namespace passmill::server {
namespace {

constexpr const char* kOther = "other";
constexpr size_t kMaxLabels = 256;
constexpr std::array kOutcomes = {"hit", "compiled", "local"};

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

std::string reasonLabel(const std::string& reason) {
  constexpr size_t kMaxBytes = 40;
  return reason.empty() || (reason.size() <= kMaxBytes && isMadeOf(reason, "_-")) ? reason : kOther;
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
      commands_(countersOf(metrics, "passmill_launcher_commands_total",
                           "Commands of passmill cc, and why they ran locally.")),
      published_(countersOf(metrics, "passmill_published_total",
                            "Entries that clients published or looked up.")) {
  // A rate needs the zero before the first.
  for (const char* outcome : kOutcomes) {
    commands_.Add({{"outcome", outcome}, {"reason", ""}, {"flag", ""}});
  }
  for (const char* tool : {"cicc", "ptxas", "clang"}) {
    steps_.Add({{"tool", tool}, {"outcome", "ok"}, {"cached", "false"}});
  }
  for (const char* event : {"stored", "hit", "miss"}) published_.Add({{"event", event}});
}

bool BuildMetrics::hasRoom(absl::flat_hash_set<std::string>& seen, std::string labels) {
  const std::scoped_lock lock(mutex_);
  if (seen.size() >= kMaxLabels) return seen.contains(labels);
  seen.insert(std::move(labels));
  return true;
}

void BuildMetrics::countStep(const std::string& space, const std::string& tool,
                             const std::string& target, const v1::Result& result, Source source) {
  const std::string chip = chipLabel(target);
  metrics_.countResult(space, hasRoom(chips_, chip) ? chip : kOther, result, source);
  steps_
      .Add({{"tool", tool},
            {"outcome", enumWord(v1::Outcome_Name(result.outcome()))},
            {"cached", result.cached() ? "true" : "false"}})
      .Increment();
}

void BuildMetrics::countCommand(const std::string& outcome, const std::string& reason,
                                const std::string& flag) {
  prometheus::Labels labels = {
      {"outcome", std::ranges::count(kOutcomes, outcome) > 0 ? outcome : kOther},
      {"reason", ""},
      {"flag", ""}};
  if (outcome == "local") {
    const bool fits = hasRoom(causes_, reasonLabel(reason) + " " + flagLabel(flag));
    labels["reason"] = fits ? reasonLabel(reason) : kOther;
    labels["flag"] = fits ? flagLabel(flag) : kOther;
  }
  commands_.Add(labels).Increment();
}

void BuildMetrics::countPublished(const char* event) {
  published_.Add({{"event", event}}).Increment();
}

}  // namespace passmill::server
