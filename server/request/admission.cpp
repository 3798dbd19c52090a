#include "server/request/admission.h"

#include "support/formatting.h"

namespace passmill::server {

absl::StatusOr<Admission::Pass> Admission::enter(const std::string& tenant, uint64_t bytes,
                                                 uint64_t overhead) {
  // What any request holds: its call, its tasks and a small reply.
  constexpr uint64_t kRequestBytes = uint64_t{16} << 10;
  const std::scoped_lock lock(mutex_);
  if (!open_) return absl::UnavailableError("the daemon is shutting down");
  if (!requests_.allows(tenant, 1, max_requests_)) {
    ledger_.noteShortage();
    return absl::ResourceExhaustedError("the daemon is overloaded: it holds " +
                                        std::to_string(max_requests_) +
                                        " requests (--max-queue-length)");
  }
  if (!bytes_.allows(tenant, bytes, max_bytes_)) {
    ledger_.noteShortage();
    return absl::ResourceExhaustedError(
        "the daemon is overloaded: the inputs in its queue are at the limit of " +
        formatBytes(max_bytes_) + " (--max-queue-bytes)");
  }
  const Account account(ledger_, tenant);
  absl::StatusOr<Charge> charge = account.takeForInput(bytes + overhead + kRequestBytes);
  if (!charge.ok()) return charge.status();
  requests_.take(tenant, 1);
  bytes_.take(tenant, bytes);
  const auto leave = [tenant, bytes](Admission* self) {
    const std::scoped_lock leaving(self->mutex_);
    self->requests_.giveBack(tenant, 1);
    self->bytes_.giveBack(tenant, bytes);
    self->last_left_ = Clock::now();
    if (self->requests_.total() == 0) self->emptied_.notify_all();
  };
  return Pass{.place = {this, leave},
              .account = account,
              .charge = std::make_shared<const Charge>(*std::move(charge))};
}

void Admission::close() {
  const std::scoped_lock lock(mutex_);
  open_ = false;
}

bool Admission::waitUntilEmpty(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [&] { return requests_.total() == 0; });
}

Admission::Clock::duration Admission::idleTime() {
  const std::scoped_lock lock(mutex_);
  return requests_.total() > 0 ? Clock::duration::zero() : Clock::now() - last_left_;
}

}  // namespace passmill::server
