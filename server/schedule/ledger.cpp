#include "server/schedule/ledger.h"

#include <algorithm>

#include "support/formatting.h"

namespace passmill::server {
namespace {

// Longer than a client is told to wait before it tries again.
constexpr auto kRefusalCounts = std::chrono::seconds(16);
constexpr uint64_t kLargeCharge = uint64_t{1} << 20;

}  // namespace

bool Ledger::Pool::allows(const std::string& tenant, uint64_t more) {
  const uint64_t own = held.of(tenant);
  if (held.total() + more > limit || own + more > 7 * (limit - held.total() - more)) return false;
  if (more < kLargeCharge || own == 0 || own + more <= limit / 2) return true;
  const Clock::time_point since = Clock::now() - kRefusalCounts;
  absl::erase_if(refused, [&](const auto& other) { return other.second < since; });
  return std::ranges::none_of(refused,
                              [&](const auto& other) { return 2 * held.of(other.first) < own; });
}

uint64_t Ledger::held() {
  const std::scoped_lock lock(mutex_);
  return all_.held.total();
}

bool Ledger::isShort() {
  const std::scoped_lock lock(mutex_);
  return Clock::now() < short_until_;
}

void Ledger::noteShortage() {
  const std::scoped_lock lock(mutex_);
  short_until_ = Clock::now() + kRefusalCounts;
}

Account::Account(Ledger& ledger, std::string tenant)
    : state_(std::make_shared<State>(
          State{.ledger = ledger.shared_from_this(), .tenant = std::move(tenant)})) {}

absl::StatusOr<Charge> Account::takeForInput(uint64_t bytes) const {
  return open(bytes, 0, /*input=*/true);
}

absl::StatusOr<Charge> Account::take(uint64_t bytes, uint64_t scratch) const {
  return open(bytes, scratch, /*input=*/false);
}

std::optional<Charge> Account::takeIfFree(uint64_t bytes, uint64_t scratch) const {
  std::optional<Charge> charge(std::in_place);
  if (!state_) return charge;
  std::unique_lock lock(state_->ledger->mutex_);
  if (!state_->ledger->all_.allows(state_->tenant, bytes + scratch)) return std::nullopt;
  charge->account_ = state_;
  charge->book(bytes, scratch);
  lock.unlock();
  return charge;
}

bool Account::isCrowded() const {
  if (!state_) return false;
  Ledger& ledger = *state_->ledger;
  const std::scoped_lock lock(ledger.mutex_);
  return ledger.all_.held.total() - ledger.inputs_.held.total() > ledger.all_.limit / 8;
}

absl::StatusOr<Charge> Account::open(uint64_t bytes, uint64_t scratch, bool input) const {
  Charge charge;
  if (!state_) return charge;
  Ledger& ledger = *state_->ledger;
  const std::string& tenant = state_->tenant;
  const uint64_t more = bytes + scratch;
  const auto neverFits = [&] {
    return state_->bytes + more > (input ? ledger.inputs_ : ledger.all_).most();
  };
  const auto poolWithoutRoom = [&]() -> Ledger::Pool* {
    if (input && !ledger.inputs_.allows(tenant, more)) return &ledger.inputs_;
    return ledger.all_.allows(tenant, more) ? nullptr : &ledger.all_;
  };

  std::unique_lock lock(ledger.mutex_);
  const Ledger::Clock::time_point start = Ledger::Clock::now();
  for (bool waits = !input && !state_->refused; !neverFits();
       waits =
           ledger.freed_.wait_until(lock, start + ledger.patience_) != std::cv_status::timeout) {
    Ledger::Pool* full = poolWithoutRoom();
    if (full == nullptr) {
      charge.account_ = state_;
      charge.input_ = input;
      charge.book(bytes, scratch);
      lock.unlock();
      return charge;
    }
    full->refused[tenant] = start;
    ledger.short_until_ = start + kRefusalCounts;
    if (waits) continue;
    state_->refused = true;
    return absl::ResourceExhaustedError("the daemon is overloaded: its requests hold all of the " +
                                        formatBytes(ledger.all_.limit) +
                                        " that it has for them (--request-memory)");
  }
  return absl::OutOfRangeError(
      "the request is too large: the daemon has " + formatBytes(ledger.all_.limit) +
      " for the inputs and results of all requests (--request-memory), and this one needs " +
      formatBytes((state_->bytes + more) * (input ? 16 : 8) / 7) + " or more");
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(account_, other.account_);
  std::swap(input_, other.input_);
  std::swap(bytes_, other.bytes_);
  std::swap(scratch_, other.scratch_);
  other.settle(0);
  return *this;
}

void Charge::book(uint64_t bytes, uint64_t scratch) {
  Ledger& ledger = *account_->ledger;
  for (Ledger::Pool* pool : {&ledger.all_, input_ ? &ledger.inputs_ : nullptr}) {
    if (pool == nullptr) continue;
    pool->held.take(account_->tenant, bytes + scratch);
    pool->held.giveBack(account_->tenant, bytes_ + scratch_);
  }
  account_->bytes = account_->bytes + bytes - bytes_;
  bytes_ = bytes;
  scratch_ = scratch;
}

void Charge::settle(uint64_t bytes) {
  if (!account_) return;
  Ledger& ledger = *account_->ledger;
  const std::scoped_lock lock(ledger.mutex_);
  book(bytes, 0);
  ledger.freed_.notify_all();
}

void Charge::absorb(Charge other) {
  if (!other.account_) return;
  account_ = std::move(other.account_);
  bytes_ += other.bytes_;
  scratch_ += other.scratch_;
}

storage::Bytes Charge::attachTo(std::string buffer) && {
  const auto both =
      std::make_shared<const std::pair<Charge, std::string>>(std::move(*this), std::move(buffer));
  return {both, &both->second};
}

}  // namespace passmill::server
