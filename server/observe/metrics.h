// The daemon's Prometheus metrics, and its statistics. No label here holds a user's text.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "server/observe/usage.h"

namespace passmill::server {

// Why a worker process was replaced.
enum class Restart : uint8_t {
  kCrash,
  kKilled,
  kBackendError,
  kTimeout,
  kMemory,
  kCancelled,
  kToolchain,
};

// The outcome that a request with this status is counted under.
std::string refusalName(const absl::Status& status);

class Metrics {
  // First, because the metrics below live in it.
  prometheus::Registry registry_;

 public:
  Metrics();

  // `space` is the tenant's.

  // One target of one request.
  void countResult(const std::string& space, const std::string& chip, const v1::Result& result,
                   Source source);
  // A request that got a status instead of results.
  void countRefusal(const std::string& space, const std::string& outcome);
  void countLatency(bool cached, double seconds);
  void countPart(const std::string& space, const v1::Result& part, Source source);
  // A job that a worker ran.
  void countJob(const std::string& space, const v1::Result& result);
  void countRestart(Restart reason);

  void setToolchain(const std::string& fingerprint);

  [[nodiscard]] v1::GetStatsResponse stats();
  // With the requests, the times and the passes of one namespace.
  [[nodiscard]] v1::GetStatsResponse statsOf(const std::string& space);
  [[nodiscard]] double meanJobSeconds();
  // For metrics that only some daemons have.
  prometheus::Registry& registry() { return registry_; }
  // In Prometheus's text format.
  [[nodiscard]] std::string expose();

  prometheus::Gauge& queue_depth;
  prometheus::Histogram& queue_wait;
  prometheus::Gauge& workers;
  prometheus::Gauge& workers_busy;
  prometheus::Counter& received_bytes;
  prometheus::Counter& sent_bytes;
  prometheus::Counter& cache_faults;
  prometheus::Counter& verified_hits;
  prometheus::Counter& verify_mismatches;
  prometheus::Counter& reload_failures;
  prometheus::Gauge& request_memory;
  prometheus::Gauge& request_memory_limit;
  prometheus::Gauge& connections;
  prometheus::Family<prometheus::Counter>& clients_cut_off;

 private:
  prometheus::Family<prometheus::Gauge>& cache_bytes_;

 public:
  prometheus::Gauge& memory_cache_bytes;
  prometheus::Gauge& disk_cache_bytes;

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  // Calls `count` on the daemon's usage, and on that of the space.
  template <class Count>
  void use(const std::string& space, const Count& count);
  v1::GetStatsResponse withDaemonsState(v1::GetStatsResponse stats) const;
  void updatePassCounters();

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  prometheus::Family<prometheus::Gauge>& toolchains_;
  Counters& requests_;
  Counters& pass_seconds_;
  Counters& stage_seconds_;
  prometheus::Counter& saved_seconds_;
  prometheus::Counter& compile_seconds_;
  // By Source, by whether it was cached, and by Restart.
  std::array<prometheus::Counter*, 5> lookups_{};
  std::array<prometheus::Counter*, 2> parts_{};
  std::array<prometheus::Histogram*, 2> latency_{};
  std::array<prometheus::Counter*, 7> restarts_{};

  std::mutex mutex_;
  prometheus::Gauge* toolchain_ = nullptr;
  Usage everyone_;
  absl::flat_hash_map<std::string, Usage> by_space_;
};

}  // namespace passmill::server
