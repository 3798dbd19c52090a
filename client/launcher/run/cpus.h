// The CPUs of one command. The build tool has given it one. It takes more from make's jobserver if
// there is one, and otherwise only while they are idle, within the cgroup's quota.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "support/unique_fd.h"

namespace passmill::launcher {

class Cpus {
 public:
  // A place in the line for a CPU, and then the CPU. Lower numbers go first.
  class Claim {
   public:
    Claim(Cpus& cpus, uint64_t number);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { release(); }

    // False if it was stopped first.
    bool take(const std::stop_token& stop);
    // Also leaves the line. It can be taken again.
    void release();
    // In all calls of take.
    [[nodiscard]] std::chrono::nanoseconds waited() const { return waited_; }

   private:
    Cpus& cpus_;
    const uint64_t number_;
    bool taken_ = false;
    std::chrono::nanoseconds waited_{};
  };

  Cpus();

 private:
  bool findAnother();

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::set<uint64_t> line_;
  int in_use_ = 0;

  // Whether MAKEFLAGS names one, or allows one job, even if it cannot be reached.
  bool make_decides_ = false;
  UniqueFd jobserver_;
  // One for each CPU in use after the first. Each goes back as the byte that it was.
  std::string tokens_;
  // Since when a CPU has been idle at every look.
  std::optional<std::chrono::steady_clock::time_point> idle_since_;
};

}  // namespace passmill::launcher
