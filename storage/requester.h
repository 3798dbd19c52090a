#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace passmill::storage {

// While it lives, this thread's calls to a store are on behalf of that tenant. Only RemoteStore
// cares, which shares out its connections and its queue, so the stores above it need not pass the
// name down.
class Requester {
 public:
  explicit Requester(std::string tenant) : outer_(std::exchange(slot(), std::move(tenant))) {}
  Requester(const Requester&) = delete;
  Requester& operator=(const Requester&) = delete;
  ~Requester() { slot() = std::move(outer_); }

  // Empty for the daemon's own calls.
  static const std::string& current() { return slot(); }

 private:
  static std::string& slot() {
    thread_local std::string tenant;
    return tenant;
  }

  std::string outer_;
};

// One tenant may hold three times what it leaves free. So the first takes up to three quarters, the
// second three quarters of the rest, and a newcomer finds room at once.
constexpr bool isWithinShare(uint64_t held, uint64_t left_free) { return held <= 3 * left_free; }

}  // namespace passmill::storage
