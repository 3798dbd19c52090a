#include "server/workers/nursery.h"

#include <algorithm>

#include "server/observe/log.h"

namespace passmill::server {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(20);
constexpr auto kLooksSavedUp = 50 * kLookInterval;
// A spare may have been killed, or be from before a change of the toolchain.
constexpr int kAttempts = 6;

}  // namespace

Nursery::Nursery(const Settings& settings, Metrics& metrics)
    : settings_(settings),
      metrics_(metrics),
      finder_(settings),
      launcher_([this](const std::stop_token& stop) { keepOneSpare(stop); }) {}

// All workers are children of this thread, since the kernel kills them when their parent thread
// ends.
void Nursery::keepOneSpare(const std::stop_token& stop) {
  WorkerProcess::removeAbandonedFolders();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return needed_ && !spare_; }) && !stop.stop_requested()) {
    lock.unlock();
    Launch launch = WorkerProcess::launch(finder_.find());
    lock.lock();
    spare_ = std::move(launch);
    changed_.notify_all();
  }
}

Nursery::Launch Nursery::takeSpare() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(needed_, true)) changed_.notify_all();
  changed_.wait(lock, [&] { return returned_ || spare_; });
  if (returned_) return std::move(returned_);
  changed_.notify_all();
  return std::exchange(spare_, std::nullopt).value_or(absl::UnknownError(""));
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> Nursery::take() {
  Launch process = takeWorking();
  last_take_failed_ = !process.ok();
  return process;
}

void Nursery::giveBack(std::unique_ptr<WorkerProcess> process) {
  const std::scoped_lock lock(mutex_);
  returned_ = std::move(process);
}

absl::Status Nursery::check() {
  if (absl::Status known = toolchain().status(); !known.ok() || !last_take_failed_) return known;
  Launch process = take();
  if (!process.ok()) return process.status();
  giveBack(*std::move(process));
  return absl::OkStatus();
}

bool Nursery::workerWasReplaced() {
  const std::scoped_lock lock(toolchain_mutex_);
  return toolchain_ && !finder_.hasTheWorkerOf(toolchain_->stamp);
}

Nursery::Launch Nursery::takeWorking() {
  absl::Status status;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Launch process = takeSpare();
    status = process.ok() ? (*process)->greet() : process.status();
    if (!status.ok()) continue;
    if (const std::string& error = (*process)->hello().sandbox_error();
        !error.empty() && !settings_.is_private) {
      return absl::UnavailableError(
          "cannot set up the workers' sandbox, and only a private daemon runs without it: " +
          error);
    }
    if ((*process)->alive() && (*process)->stamp() == finder_.find().stamp) {
      return process;
    }
    status = absl::UnavailableError("the toolchain keeps changing, or the workers keep dying");
  }
  return status;
}

absl::StatusOr<std::shared_ptr<const Toolchain>> Nursery::toolchain(Freshness freshness) {
  const std::scoped_lock lock(toolchain_mutex_);
  const Clock::time_point now = Clock::now();
  if (toolchain_ && freshness == Freshness::kKnown) return toolchain_;
  if (toolchain_ && freshness == Freshness::kRecent && now < next_look_) return toolchain_;
  if (!toolchain_ || toolchain_->stamp != finder_.stamp()) {
    Launch process = take();
    if (!process.ok()) return process.status();
    auto fresh =
        std::make_shared<Toolchain>((*process)->hello().description(), (*process)->stamp());
    *fresh->description.mutable_limits() = settings_.limits;
    toolchain_ = fresh;
    metrics_.setToolchain(fresh->fingerprint());
    logInfo("toolchain", {{"fingerprint", fresh->fingerprint()}});
    giveBack(*std::move(process));
  }
  next_look_ = std::clamp(next_look_, now - kLooksSavedUp, now) + kLookInterval;
  return toolchain_;
}

}  // namespace passmill::server
