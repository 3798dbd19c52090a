#include "server/schedule/flight.h"

#include <utility>

namespace passmill::server {

Flight::~Flight() {
  if (job_) queue_.cancel(job_);
}

bool Flight::waitUntil(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return finished_changed_.wait_until(lock, deadline, [&] { return finished_; });
}

void Flight::then(std::function<void()> continuation) {
  std::unique_lock lock(mutex_);
  if (!finished_) {
    continuations_.push_back(std::move(continuation));
    return;
  }
  lock.unlock();
  continuation();
}

// This, progress and promote lock a flight and then its dependencies, which never look back.
std::string Flight::activity() {
  const std::scoped_lock lock(mutex_);
  std::string activity = job_ ? queue_.activity(*job_) : "";
  for (const Claim& dependency : dependencies_) {
    if (activity.empty()) activity = dependency.flight->activity();
  }
  return activity;
}

Flight::Progress Flight::progress() {
  const std::scoped_lock lock(mutex_);
  Progress progress{.done = finished_ ? 1U : 0U, .total = 1};
  for (const Claim& dependency : dependencies_) {
    progress.done += dependency.flight->progress().done;
    ++progress.total;
  }
  return progress;
}

void Flight::promote() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(promoted_, true)) return;
  if (job_) queue_.promote(job_);
  for (const Claim& dependency : dependencies_) dependency.flight->promote();
}

void Flight::runAs(std::shared_ptr<JobQueue::Entry> job) {
  const std::scoped_lock lock(mutex_);
  if (!finished_) job_ = std::move(job);
  if (job_ && promoted_) queue_.promote(job_);
}

void Flight::dependOn(std::vector<Claim> claims) {
  const std::scoped_lock lock(mutex_);
  dependencies_.swap(claims);
  if (!promoted_) return;
  for (const Claim& dependency : dependencies_) dependency.flight->promote();
}

std::vector<Claim> Flight::dependencies() {
  const std::scoped_lock lock(mutex_);
  return dependencies_;
}

void Flight::finish(Value value) {
  std::unique_lock lock(mutex_);
  value_ = std::move(value);
  finished_ = true;
  job_.reset();
  const auto continuations = std::move(continuations_);
  lock.unlock();
  finished_changed_.notify_all();
  for (const auto& continuation : continuations) continuation();
}

}  // namespace passmill::server
