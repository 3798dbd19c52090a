// The metrics of the Build service. Some labels come from clients, so each must have the shape of
// what it names, and there are only so many of them. Anything else is counted as "other".
#pragma once

#include <absl/container/flat_hash_set.h>

#include <mutex>
#include <string>

#include "server/observe/metrics.h"

namespace passmill::server {

class BuildMetrics {
 public:
  explicit BuildMetrics(Metrics& metrics);

  // What all requests share.
  [[nodiscard]] Metrics& general() const { return metrics_; }

  // A step is also counted as a request.
  void countStep(const std::string& space, const std::string& tool, const std::string& target,
                 const v1::Result& result, Source source);
  void countCommand(const std::string& outcome, const std::string& reason, const std::string& flag);
  // "stored", "hit" or "miss".
  void countPublished(const char* event);

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  // Whether `labels` is among the first few hundred different ones.
  bool hasRoom(absl::flat_hash_set<std::string>& seen, std::string labels);

  Metrics& metrics_;
  Counters& steps_;
  Counters& commands_;
  Counters& published_;
  std::mutex mutex_;
  absl::flat_hash_set<std::string> chips_;
  absl::flat_hash_set<std::string> causes_;
};

}  // namespace passmill::server
