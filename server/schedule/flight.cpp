#include "server/schedule/flight.h"

#include <utility>

namespace passmill::server {

absl::Status Claim::status() const {
  const absl::Status& own = flight->value().status();
  if (source != Source::kMerged || !absl::IsOutOfRange(own)) return own;
  // It was too much for the request that started the job, which says nothing of this one.
  return absl::ResourceExhaustedError(
      "the daemon is overloaded: it had no memory for the result (--request-memory)");
}

Flight::~Flight() {
  if (job_) queue_.cancel(job_);
}

bool Flight::waitUntil(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return finished_changed_.wait_until(lock, deadline, [&] { return finished_; });
}

std::string Flight::activity() {
  const std::scoped_lock lock(mutex_);
  std::string activity = job_ ? queue_.activity(*job_) : "";
  for (const Claim& step : steps_) {
    if (activity.empty()) activity = step.flight->activity();
  }
  return activity;
}

Flight::Progress Flight::progress() {
  const std::scoped_lock lock(mutex_);
  Progress progress{.done = finished_ ? past_steps_ + 1 : 0U, .total = past_steps_ + 1};
  for (const Claim& step : steps_) progress += step.flight->progress();
  return progress;
}

void Flight::promote() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(promoted_, true)) return;
  if (job_) queue_.promote(job_);
  for (const Claim& step : steps_) step.flight->promote();
}

void Flight::runAs(std::shared_ptr<JobQueue::Entry> job) {
  const std::scoped_lock lock(mutex_);
  if (!finished_) job_ = std::move(job);
  if (job_ && promoted_) queue_.promote(job_);
}

void Flight::dependOn(Claim step, std::function<void(Flight&, Claim)> then) {
  Flight& awaited = *step.flight;
  std::unique_lock lock(mutex_);
  if (promoted_) awaited.promote();
  const size_t index = steps_.size();
  steps_.push_back(std::move(step));
  lock.unlock();
  // If the step held this flight or its own claim, neither could ever be cancelled.
  awaited.whenFinished([weak = weak_from_this(), index, then = std::move(then)] {
    const std::shared_ptr<Flight> self = weak.lock();
    if (Claim claim = self ? self->claimOnStep(index) : Claim(); claim.flight)
      then(*self, std::move(claim));
  });
}

Claim Flight::claimOnStep(size_t index) {
  const std::scoped_lock lock(mutex_);
  return finished_ ? Claim() : steps_[index];
}

void Flight::whenFinished(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  if (!finished_) {
    callbacks_.push_back(std::move(callback));
    return;
  }
  lock.unlock();
  callback();
}

void Flight::finish(Value value) {
  std::unique_lock lock(mutex_);
  value_ = std::move(value);
  finished_ = true;
  job_.reset();
  const std::vector<Claim> steps = std::exchange(steps_, {});
  for (const Claim& step : steps) past_steps_ += step.flight->progress().total;
  const auto callbacks = std::move(callbacks_);
  lock.unlock();
  finished_changed_.notify_all();
  for (const auto& callback : callbacks) callback();
}

}  // namespace passmill::server
