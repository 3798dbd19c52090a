#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace passmill::server {

// The requests that are in the daemon, from their first byte to their reply.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;
  // The request is in for as long as this lives.
  using Pass = std::unique_ptr<Admission, std::function<void(Admission*)>>;

  explicit Admission(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // RESOURCE_EXHAUSTED if their inputs would be too large together, UNAVAILABLE once closed.
  absl::StatusOr<Pass> enter(uint64_t bytes);

  // Lets no more in.
  void close();
  [[nodiscard]] bool isOpen();
  // Whether none is in by then.
  bool waitUntilEmpty(Clock::time_point deadline);
  // How long none has been in.
  [[nodiscard]] Clock::duration idleTime();

 private:
  const uint64_t max_bytes_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool open_ = true;
  uint64_t requests_ = 0;
  uint64_t bytes_ = 0;
  Clock::time_point last_left_ = Clock::now();
};

}  // namespace passmill::server
