// The metrics of the Build service. Some labels come from clients, so each must have the shape of
// what it names, and there are only so many of them. Anything else is counted as "other".
#pragma once

#include <mutex>
#include <string>

#include "passmill/v1/build.pb.h"
#include "server/access/tenant.h"
#include "server/observe/label_budget.h"
#include "server/observe/metrics.h"

namespace passmill::server {

// The status page reads these.
inline constexpr const char* kCommandsMetric = "passmill_launcher_commands_total";
inline constexpr const char* kHitsMetric = "passmill_launcher_hits_total";
inline constexpr const char* kSavedMetric = "passmill_launcher_saved_seconds_total";
inline constexpr const char* kMissingToolsMetric = "passmill_launcher_missing_tools_total";

class BuildMetrics {
 public:
  explicit BuildMetrics(Metrics& metrics);

  // What all requests share.
  [[nodiscard]] Metrics& general() const { return metrics_; }

  // A step is also counted as a request. Its tool is no longer missing.
  void countStep(const Tenant& tenant, const v1::Tool& tool, const std::string& target,
                 const v1::Result& result, Source source);
  void countCommand(const Tenant& tenant, const v1::CountCommandRequest& counts);
  // "stored", "hit" or "miss".
  void countPublished(const char* event);

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  void countOutcome(const Tenant& tenant, const v1::CountCommandRequest& counts);
  void countHits(const char* cache, double hits);
  void countMissing(const Tenant& tenant, const v1::CountCommandRequest::MissingTool& missing);

  Metrics& metrics_;
  Counters& steps_;
  Counters& commands_;
  Counters& published_;
  Counters& hits_;
  Counters& saved_;
  Counters& missing_tools_;
  // For the budgets, and for the series that they may remove.
  std::mutex mutex_;
  LabelBudget chips_;
  LabelBudget flags_;
  LabelBudget tools_;
};

}  // namespace passmill::server
