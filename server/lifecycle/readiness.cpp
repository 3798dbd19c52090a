#include "server/lifecycle/readiness.h"

#include "server/observe/log.h"
#include "support/repeating.h"

namespace passmill::server {
namespace {

// Enough for a package manager to finish replacing the files.
constexpr int kFailuresBeforeRestart = 10;

}  // namespace

Readiness::Readiness(Nursery& nursery, std::function<void(bool)> on_change)
    : nursery_(nursery),
      on_change_(std::move(on_change)),
      thread_(repeatEvery(std::chrono::seconds(1), [this] { check(); })) {}

void Readiness::check() {
  const absl::Status status = nursery_.check();
  failures_since_replaced_ =
      !status.ok() && nursery_.workerWasReplaced() ? failures_since_replaced_ + 1 : 0;
  if (failures_since_replaced_ >= kFailuresBeforeRestart) needs_restart_ = true;
  if (std::exchange(ready_, status.ok()) == status.ok()) return;
  on_change_(ready_);
  if (ready_) {
    logInfo("ready again");
  } else {
    logWarning("not ready", {{"cause", std::string(status.message())}});
  }
}

}  // namespace passmill::server
