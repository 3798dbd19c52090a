#include "server/request/waiter.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "support/results.h"

namespace passmill::server {
namespace {

constexpr double kMaxTimeoutSeconds = 1e8;
// How soon a caller that has left is noticed: at first, and once it has waited for a while.
constexpr auto kFirstPoll = std::chrono::milliseconds(50);
constexpr auto kLongestPoll = std::chrono::milliseconds(200);

}  // namespace

Waiter::Waiter(Dispatcher& dispatcher, const Caller& caller, Clock::time_point arrival,
               double timeout_seconds)
    : dispatcher_(dispatcher), caller_(caller), timeout_seconds_(timeout_seconds) {
  const std::chrono::duration<double> timeout(
      timeout_seconds > 0 ? std::min(timeout_seconds, kMaxTimeoutSeconds) : kMaxTimeoutSeconds);
  deadline_ = arrival + std::chrono::duration_cast<Clock::duration>(timeout);
}

Flight::Value Waiter::wait(Claim& claim, std::span<const Claim> all) const {
  Flight::Value value = waitForFlight(claim, all);
  if (dispatcher_.settle(claim, value)) value = waitForFlight(claim, all);
  return value;
}

Flight::Value Waiter::waitForFlight(const Claim& claim, std::span<const Claim> all) const {
  for (auto poll = kFirstPoll; !claim.flight->waitUntil(std::min(deadline_, Clock::now() + poll));
       poll = std::min(2 * poll, kLongestPoll)) {
    if (caller_.has_left()) return absl::CancelledError("the caller left");
    if (Clock::now() >= deadline_) {
      const std::string activity = claim.flight->activity();
      return productOf(
          failedResult(v1::OUTCOME_TIMEOUT,
                       absl::StrCat("timed out after ", timeout_seconds_, " s ",
                                    activity.empty() ? "while waiting for a worker" : activity)));
    }
    if (caller_.on_progress) {
      Flight::Progress progress;
      for (const Claim& each : all) progress += each.flight->progress();
      caller_.on_progress(progress);
    }
  }
  if (absl::Status status = claim.status(); !status.ok()) return status;
  if (claim.exclusive) return std::move(claim.flight->value());
  return claim.flight->value();
}

}  // namespace passmill::server
