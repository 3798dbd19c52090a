#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "server/schedule/shares.h"

namespace passmill::server {

// The requests that are in the daemon, from their first byte to their reply.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;
  // The request is in for as long as this lives.
  using Pass = std::unique_ptr<Admission, std::function<void(Admission*)>>;

  Admission(uint64_t max_requests, uint64_t max_bytes)
      : max_requests_(max_requests), max_bytes_(max_bytes) {}

  // RESOURCE_EXHAUSTED if they would be too many or too large, and the tenant has its share.
  // UNAVAILABLE once closed.
  absl::StatusOr<Pass> enter(const std::string& tenant, uint64_t bytes);

  // Lets no more in.
  void close();
  // Whether none is in by then.
  bool waitUntilEmpty(Clock::time_point deadline);
  // How long none has been in.
  [[nodiscard]] Clock::duration idleTime();

 private:
  const uint64_t max_requests_;
  const uint64_t max_bytes_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool open_ = true;
  Shares requests_;
  Shares bytes_;
  Clock::time_point last_left_ = Clock::now();
};

}  // namespace passmill::server
