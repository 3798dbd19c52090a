#pragma once

#include <atomic>

#include "server/observe/metrics.h"
#include "server/settings/settings.h"
#include "storage/connection.h"

namespace passmill::server {

// The tier that a fleet shares: the store that the settings name, with its metrics and log lines.
class SharedCache {
 public:
  // Null if the settings name none.
  static absl::StatusOr<std::unique_ptr<SharedCache>> open(const Settings& settings,
                                                           Metrics& metrics);

  storage::Store& store() { return *store_; }
  // Counts a fault that the store returned. It reports its server's faults by itself.
  void countFault(const absl::Status& fault);
  // What an operator is told when the store could not remove entries.
  static absl::Status explainRemoval(const absl::Status& status);

 private:
  using Clock = std::chrono::steady_clock;

  SharedCache(const storage::Connect& connect, std::chrono::microseconds timeout,
              std::string secret, Metrics& metrics);

  prometheus::Gauge& up_;
  prometheus::Family<prometheus::Counter>& errors_;
  prometheus::Counter& cache_faults_;
  std::atomic<Clock::time_point> next_warning_;
  // Last, since its threads use the rest.
  std::unique_ptr<storage::Store> store_;
};

}  // namespace passmill::server
