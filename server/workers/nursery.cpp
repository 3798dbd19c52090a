#include "server/workers/nursery.h"

#include <algorithm>

#include "server/observe/log.h"
#include "server/workers/confinement.h"

namespace passmill::server {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(20);
constexpr auto kLooksSavedUp = 50 * kLookInterval;
// A spare may have been killed, or be from before a change of the toolchain.
constexpr int kAttempts = 6;
// For all the attempts together.
constexpr auto kStartTimeout = std::chrono::seconds(60);
// A start takes a tenth of a second. After this long, requests are better sent elsewhere.
constexpr auto kSlowStart = std::chrono::seconds(5);

}  // namespace

Nursery::Nursery(const Settings& settings, Metrics& metrics)
    : settings_(settings),
      metrics_(metrics),
      finder_(settings),
      launcher_([this](const std::stop_token& stop) { keepOneSpare(stop); }) {
  logConfinement(settings);
}

// All workers are children of this thread, since the kernel kills them when their parent thread
// ends.
void Nursery::keepOneSpare(const std::stop_token& stop) {
  WorkerProcess::removeAbandonedFolders();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return needed_ && !spare_; }) && !stop.stop_requested()) {
    lock.unlock();
    Launch launch = WorkerProcess::launch(finder_.find(), confinementFor(settings_).kind);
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
  return takeBy(Clock::now() + kStartTimeout);
}

Nursery::Launch Nursery::takeBy(Clock::time_point deadline) {
  std::unique_lock lock(health_mutex_);
  if (!wanted_since_) wanted_since_ = Clock::now();
  lock.unlock();
  Launch process = takeWorking(deadline);
  lock.lock();
  last_take_ = process.status();
  if (process.ok()) wanted_since_.reset();
  return process;
}

void Nursery::giveBack(std::unique_ptr<WorkerProcess> process) {
  const std::scoped_lock lock(mutex_);
  returned_ = std::move(process);
}

void Nursery::probe() {
  if (!toolchain().ok() || health().ok()) return;
  if (Launch process = take(); process.ok()) giveBack(*std::move(process));
}

absl::Status Nursery::health() {
  const std::scoped_lock lock(health_mutex_);
  if (last_take_.ok() && wanted_since_ && Clock::now() - *wanted_since_ > kSlowStart) {
    return absl::UnavailableError("passmill-worker is slow to start, or hangs");
  }
  return last_take_;
}

bool Nursery::workerWasReplaced() {
  const std::scoped_lock lock(health_mutex_);
  return !described_stamp_.empty() && !finder_.hasTheWorkerOf(described_stamp_);
}

Nursery::Launch Nursery::takeWorking(Clock::time_point deadline) {
  const Confinement confinement = confinementFor(settings_);
  if (!confinement.refusal.ok()) return confinement.refusal;
  const auto inTime = [&] { return !closed_ && Clock::now() < deadline; };
  absl::Status status;
  for (int attempt = 0; attempt < kAttempts && (attempt == 0 || inTime()); ++attempt) {
    Launch process = takeSpare();
    status = process.status();
    if (!status.ok()) continue;
    WorkerProcess& spare = **process;
    // One that hangs is given up as soon as its files are mended.
    status = spare.greet([&] { return inTime() && hasItsFiles(spare); });
    if (!status.ok()) continue;
    const std::string& error = spare.hello().sandbox_error();
    if (!error.empty() && !confinement.optional) {
      status = absl::UnavailableError("cannot set up a worker's sandbox: " + error);
    } else if (spare.alive() && spare.stamp() == finder_.find().stamp) {
      return process;
    } else {
      status = absl::UnavailableError("the toolchain keeps changing, or the workers keep dying");
    }
  }
  return status;
}

absl::StatusOr<std::shared_ptr<const Toolchain>> Nursery::toolchain(Freshness freshness) {
  // The wait for the lock counts, or callers would each wait out a worker that hangs, in turn.
  const Clock::time_point deadline = Clock::now() + kStartTimeout;
  const std::scoped_lock lock(toolchain_mutex_);
  const Clock::time_point now = Clock::now();
  if (toolchain_ && freshness == Freshness::kKnown) return toolchain_;
  if (toolchain_ && freshness == Freshness::kRecent && now < next_look_) return toolchain_;
  if (!toolchain_ || toolchain_->stamp != finder_.stamp()) {
    Launch process = takeBy(deadline);
    if (!process.ok()) return process.status();
    auto fresh =
        std::make_shared<Toolchain>((*process)->hello().description(), (*process)->stamp());
    *fresh->description.mutable_limits() = settings_.limits;
    *fresh->description.add_components() = describeConfinement(settings_);
    toolchain_ = fresh;
    {
      const std::scoped_lock health_lock(health_mutex_);
      described_stamp_ = fresh->stamp;
    }
    metrics_.setToolchain(fresh->fingerprint());
    logInfo("toolchain", {{"fingerprint", fresh->fingerprint()}});
    giveBack(*std::move(process));
  }
  next_look_ = std::clamp(next_look_, now - kLooksSavedUp, now) + kLookInterval;
  return toolchain_;
}

}  // namespace passmill::server
