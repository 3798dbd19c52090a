#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace passmill::server {

// A thread that runs errands for one owner, in their order. It starts with the first, and finishes
// the last before it is destroyed.
class Courier {
 public:
  // At most one errand waits behind the running one. With another, this waits, so that they do not
  // pile up.
  void send(std::function<void()> errand);

 private:
  void runErrands(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::function<void()> next_;
  std::jthread thread_;
};

}  // namespace passmill::server
