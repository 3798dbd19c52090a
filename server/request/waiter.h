#pragma once

#include <chrono>
#include <span>

#include "server/request/caller.h"
#include "server/schedule/dispatcher.h"

namespace passmill::server {

// Waits for a request's results on the request's thread, until its timeout or until its caller
// leaves.
class Waiter {
 public:
  using Clock = std::chrono::steady_clock;

  // The timeout counts from `arrival`. 0 means none.
  Waiter(Dispatcher& dispatcher, const Caller& caller, Clock::time_point arrival,
         double timeout_seconds);

  // The claim's result, verified if it was chosen for that. After the timeout, a result that says
  // what was running. Meanwhile the caller hears of the progress of `all`.
  Flight::Value wait(Claim& claim, std::span<const Claim> all = {}) const;

 private:
  Flight::Value waitForFlight(const Claim& claim, std::span<const Claim> all) const;

  Dispatcher& dispatcher_;
  const Caller& caller_;
  double timeout_seconds_;
  Clock::time_point deadline_;
};

}  // namespace passmill::server
