#include "server/lifecycle/readiness.h"

#include "server/observe/log.h"
#include "support/repeating.h"

namespace passmill::server {
namespace {

// Enough for a package manager to finish replacing the files.
constexpr auto kWaitBeforeRestart = std::chrono::seconds(10);

}  // namespace

Readiness::Readiness(Nursery& nursery, std::function<void(bool)> on_change)
    : nursery_(nursery),
      on_change_(std::move(on_change)),
      prober_(repeatEvery(std::chrono::seconds(1), [this] { nursery_.probe(); })),
      judge_(repeatEvery(std::chrono::milliseconds(250), [this] { judge(); })) {}

void Readiness::judge() {
  const absl::Status status = nursery_.health();
  const Nursery::Clock::time_point now = Nursery::Clock::now();
  if (status.ok() || !nursery_.workerWasReplaced()) last_sound_ = now;
  if (now - last_sound_ >= kWaitBeforeRestart) {
    needs_restart_ = true;
    // The requests that wait for that worker would hold up the exit.
    nursery_.close();
  }
  if (std::exchange(ready_, status.ok()) == status.ok()) return;
  on_change_(ready_);
  if (ready_) {
    logInfo("ready again");
  } else {
    logWarning("not ready", {{"cause", std::string(status.message())}});
  }
}

}  // namespace passmill::server
