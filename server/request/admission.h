#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "server/schedule/ledger.h"

namespace passmill::server {

// The requests that are in the daemon, from their first byte to their reply.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;
  // The request is in for as long as this lives.
  struct Pass {
    std::unique_ptr<Admission, std::function<void(Admission*)>> place;
    Account account;
    // For the input. A job that others wait for may keep it after the request has left.
    std::shared_ptr<const Charge> charge;
  };

  Admission(uint64_t max_requests, uint64_t max_bytes, Ledger& ledger)
      : max_requests_(max_requests), max_bytes_(max_bytes), ledger_(ledger) {}

  // `bytes` are the input's, and `overhead` is what else the request will hold before it has
  // results. RESOURCE_EXHAUSTED if they would be too many or too large, and the tenant has its
  // share. OUT_OF_RANGE if the ledger can never hold it. UNAVAILABLE once closed.
  absl::StatusOr<Pass> enter(const std::string& tenant, uint64_t bytes, uint64_t overhead = 0);

  // Lets no more in.
  void close();
  // Whether none is in by then.
  bool waitUntilEmpty(Clock::time_point deadline);
  // How long none has been in.
  [[nodiscard]] Clock::duration idleTime();

 private:
  const uint64_t max_requests_;
  const uint64_t max_bytes_;
  Ledger& ledger_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool open_ = true;
  Shares requests_;
  Shares bytes_;
  Clock::time_point last_left_ = Clock::now();
};

}  // namespace passmill::server
