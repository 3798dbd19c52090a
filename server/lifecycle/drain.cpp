#include "server/lifecycle/drain.h"

#include "server/observe/log.h"

namespace passmill::server {
namespace {

using Clock = Signals::Clock;
using Seconds = std::chrono::duration<double>;

constexpr auto kTick = std::chrono::milliseconds(20);
// With no job left, a request that is still in waits for its client to send or to read.
constexpr auto kPatienceWithClients = std::chrono::seconds(5);

// Null if the last request has left.
const char* whyGivenUp(const Settings& settings, const Metrics& metrics, Admission& admission,
                       const Calls& calls, Signals& signals) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_progress = start;
  uint64_t chunks = calls.messagesMoved();
  while (!admission.waitUntilEmpty(Clock::now() + kTick)) {
    signals.wait({});
    const Clock::time_point now = Clock::now();
    const uint64_t chunks_before = std::exchange(chunks, calls.messagesMoved());
    if (chunks != chunks_before || metrics.queue_depth.Value() + metrics.workers_busy.Value() > 0)
      last_progress = now;
    if (signals.hurried()) return "a second signal";
    if (now - last_progress > kPatienceWithClients) return "a client neither sends nor reads";
    if (now - start > Seconds(2 * settings.limits.job_seconds())) return "the jobs take too long";
  }
  return nullptr;
}

}  // namespace

void drain(const Settings& settings, const Metrics& metrics, Admission& admission,
           const Calls& calls, Signals& signals) {
  const auto closes = Clock::now() + Seconds(settings.drain_delay_seconds);
  while (Clock::now() < closes && !signals.hurried()) signals.wait(kTick);
  admission.close();
  if (const char* why = whyGivenUp(settings, metrics, admission, calls, signals))
    logWarning("requests cut off", {{"reason", why}});
}

}  // namespace passmill::server
