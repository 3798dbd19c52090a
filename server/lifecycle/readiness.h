#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "server/workers/nursery.h"

namespace passmill::server {

// Checks once a second that a compile would get a worker.
class Readiness {
 public:
  // `on_change` is called on a thread of this object.
  Readiness(Nursery& nursery, std::function<void(bool ready)> on_change);

  // Whether the worker's program was replaced by one that has not worked for a while. Only a new
  // daemon can mend that.
  [[nodiscard]] bool needsRestart() const { return needs_restart_; }

 private:
  void check();

  Nursery& nursery_;
  const std::function<void(bool)> on_change_;
  bool ready_ = true;
  int failures_since_replaced_ = 0;
  std::atomic<bool> needs_restart_ = false;
  std::jthread thread_;
};

}  // namespace passmill::server
