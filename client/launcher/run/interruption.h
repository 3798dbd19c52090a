#pragma once

#include <stop_token>

namespace passmill::launcher {

// While this exists, SIGHUP, SIGINT, SIGQUIT and SIGTERM request a stop, so that the command can
// end its children, give back make's tokens and remove its files. Destroying it then ends the
// program by that signal. Make it before any thread starts.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
};

}  // namespace passmill::launcher
