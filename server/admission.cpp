#include "server/admission.h"

#include "proto/results.h"

namespace passmill::server {

absl::StatusOr<Admission::Pass> Admission::enter(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!open_) return absl::UnavailableError("the daemon is shutting down");
  if (bytes > max_bytes_ - bytes_) {
    return absl::ResourceExhaustedError(
        "the daemon is overloaded: the inputs in its queue are at the limit of " +
        formatBytes(max_bytes_) + " (--max-queue-bytes)");
  }
  ++requests_;
  bytes_ += bytes;
  return Pass(this, [bytes](Admission* self) {
    const std::scoped_lock leaving(self->mutex_);
    self->bytes_ -= bytes;
    self->last_left_ = Clock::now();
    if (--self->requests_ == 0) self->emptied_.notify_all();
  });
}

void Admission::close() {
  const std::scoped_lock lock(mutex_);
  open_ = false;
}

bool Admission::isOpen() {
  const std::scoped_lock lock(mutex_);
  return open_;
}

bool Admission::waitUntilEmpty(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [&] { return requests_ == 0; });
}

Admission::Clock::duration Admission::idleTime() {
  const std::scoped_lock lock(mutex_);
  return requests_ > 0 ? Clock::duration::zero() : Clock::now() - last_left_;
}

}  // namespace passmill::server
