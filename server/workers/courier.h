#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace passmill::server {

// Threads that begin errands in their order. It adds one when all are busy, and finishes the last
// errand before it is destroyed.
class Courier {
 public:
  explicit Courier(unsigned max_threads = 1) : max_threads_(max_threads) {}

  // At most one errand waits behind the running ones. With another, this waits, so that they do not
  // pile up.
  void send(std::function<void()> errand);

 private:
  void runErrands(const std::stop_token& stop);

  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable_any sent_;
  std::condition_variable taken_;
  std::function<void()> next_;
  unsigned busy_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace passmill::server
