#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "server/observe/metrics.h"
#include "server/schedule/shared_servers.h"

namespace passmill::server {

// The tier that a fleet shares: the store that the settings name, with its metrics and log lines.
class SharedCache {
 public:
  // Null if the settings name none.
  static absl::StatusOr<std::unique_ptr<SharedCache>> open(const Settings& settings,
                                                           Metrics& metrics);

  storage::Store& store() { return *store_; }
  // Counts a fault that the store returned. It reports its servers' faults by itself.
  void countFault(const absl::Status& fault) { countFaultOf("", fault); }
  // For entries that another replica has removed. No keys stand for all.
  void cancelWrites(std::span<const storage::Digest> keys);
  // What an operator is told when the store could not remove entries.
  static absl::Status explainRemoval(const absl::Status& status);

 private:
  using Clock = std::chrono::steady_clock;
  using Health = storage::RemoteStore::Health;

  SharedCache(const std::vector<SharedServer>& servers, std::string secret, Metrics& metrics);

  std::unique_ptr<storage::Store> connectTo(const SharedServer& server);
  void countFaultOf(const std::string& server, const absl::Status& fault);
  void showHealth(const std::string& server, Health health);

  prometheus::Gauge& up_;
  prometheus::Gauge& readable_;
  prometheus::Gauge& unwritten_bytes_;
  prometheus::Family<prometheus::Counter>& errors_;
  prometheus::Counter& cache_faults_;
  const storage::Seal seal_;
  // Those inside the store.
  std::vector<storage::Backlog*> backlogs_;
  std::mutex mutex_;
  // By the server's name, once it has changed.
  std::map<std::string, Health> health_;
  // By the server's name and the kind of fault.
  std::map<std::pair<std::string, std::string>, Clock::time_point> next_warning_;
  // Last, since its threads use the rest.
  std::unique_ptr<storage::Store> store_;
};

}  // namespace passmill::server
