#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "server/workers/nursery.h"

namespace passmill::server {

// Follows whether a compile would get a worker. One thread tries once a second, and may hang with
// the worker. Another judges, by the clock.
class Readiness {
 public:
  // `on_change` is called on a thread of this object.
  Readiness(Nursery& nursery, std::function<void(bool ready)> on_change);
  Readiness(const Readiness&) = delete;
  Readiness& operator=(const Readiness&) = delete;
  // The nursery starts no more workers.
  ~Readiness() { nursery_.close(); }

  // Whether the worker's program was replaced by one that has not worked for a while. Only a new
  // daemon can mend that.
  [[nodiscard]] bool needsRestart() const { return needs_restart_; }

 private:
  void judge();

  Nursery& nursery_;
  const std::function<void(bool)> on_change_;
  bool ready_ = true;
  // When the worker's program was last seen working, or unchanged.
  Nursery::Clock::time_point last_sound_ = Nursery::Clock::now();
  std::atomic<bool> needs_restart_ = false;
  std::jthread prober_;
  std::jthread judge_;
};

}  // namespace passmill::server
