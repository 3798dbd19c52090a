#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "storage/redis.h"

namespace passmill::server {

// Threads that each have a connection. A caller can so stop waiting at any moment, whatever holds
// Redis up: a name lookup, or a reply that trickles.
class RedisPool {
 public:
  using Reply = absl::StatusOr<std::vector<std::string>>;
  using Work = std::function<Reply(Redis&)>;

  RedisPool(const RedisAddress& address, std::chrono::microseconds timeout, unsigned threads);

  // Work that has not begun by `deadline` is dropped, with UNAVAILABLE.
  std::future<Reply> submit(Work work, std::chrono::steady_clock::time_point deadline);

 private:
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<std::packaged_task<Reply(Redis&)>> waiting_;
  std::vector<std::jthread> threads_;
};

}  // namespace passmill::server
