#pragma once

#include <chrono>
#include <csignal>
#include <optional>

#include "server/access/reloader.h"

namespace passmill::server {

// SIGTERM and SIGINT stop the daemon, and a second one hurries it. SIGHUP reloads.
class Signals {
 public:
  using Clock = std::chrono::steady_clock;

  // Before any thread starts, so that all of them leave these signals to `wait`.
  static void block();

  explicit Signals(Reloader& reloader) : reloader_(reloader) {}

  // Takes a signal, if one comes within that time.
  void wait(std::chrono::milliseconds time);

  [[nodiscard]] bool stopping() const { return stopping_; }
  [[nodiscard]] bool hurried() const { return hurried_; }

 private:
  Reloader& reloader_;
  bool stopping_ = false;
  bool hurried_ = false;
  // Of those from another process.
  std::optional<Clock::time_point> first_;
};

}  // namespace passmill::server
