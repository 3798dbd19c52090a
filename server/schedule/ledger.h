// The ledger counts the bytes that the daemon holds for requests: inputs, libraries, parts, results
// and replies that are not yet read. Whoever is about to hold some asks first.
//
//   ledger   The daemon's one count, with the limit of --request-memory.
//   account  One request's part of it. The steps of the request's jobs use it too.
//   charge   Bytes that an account holds, until the charge is destroyed. It usually lives and dies
//            with the buffer that it stands for, which may outlive the request.
//   scratch  The part of a charge for copies that exist only for a moment, as while parsing.
//
// The limit is never passed, and three rules share it out:
//
//   1. A tenant leaves free a seventh of what it holds. Alone it can have 7/8 of the limit, the
//   next
//      one 7/8 of the rest, and so on. So a small request always finds room.
//   2. After one tenant was refused, another that holds more than half gets no large charge for a
//      while. So a large request finds room too.
//   3. Inputs fill only half of the limit, under the same two rules. Otherwise the queue could take
//      the room that its own results need.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "server/schedule/shares.h"
#include "storage/store.h"

namespace passmill::server {

class Charge;

class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  using Clock = std::chrono::steady_clock;

  // How long a result waits for room.
  explicit Ledger(uint64_t limit, Clock::duration patience = std::chrono::seconds(1))
      : patience_(patience), all_{.limit = limit}, inputs_{.limit = limit / 2} {}

  [[nodiscard]] uint64_t held();
  // Whether a request has had to wait or to leave in the last few seconds.
  [[nodiscard]] bool isShort();
  // For a refusal that was made elsewhere.
  void noteShortage();

 private:
  friend class Account;
  friend Charge;

  struct Pool {
    uint64_t limit;
    Shares held = {};
    // When each tenant was last refused.
    absl::flat_hash_map<std::string, Clock::time_point> refused = {};

    // What a tenant can have when it is alone.
    [[nodiscard]] uint64_t most() const { return limit - (limit / 8); }
    bool allows(const std::string& tenant, uint64_t more);
  };

  const Clock::duration patience_;
  std::mutex mutex_;
  std::condition_variable freed_;
  Pool all_;
  Pool inputs_;
  Clock::time_point short_until_;
};

// Copies of it are the same account. One that belongs to no ledger has no limit.
class Account {
 public:
  Account() = default;
  Account(Ledger& ledger, std::string tenant);

  // These fail with OUT_OF_RANGE if the request could not have so much even with the daemon to
  // itself, and with RESOURCE_EXHAUSTED if it may later.

  // It does not wait.
  [[nodiscard]] absl::StatusOr<Charge> takeForInput(uint64_t bytes) const;
  // It waits a little for room, unless this account has done so in vain before.
  [[nodiscard]] absl::StatusOr<Charge> take(uint64_t bytes, uint64_t scratch = 0) const;

  // For one who can do without. It does not wait, and does not count as a refusal.
  [[nodiscard]] std::optional<Charge> takeIfFree(uint64_t bytes, uint64_t scratch) const;

  // Whether the parts and results of all requests fill an eighth of its ledger.
  [[nodiscard]] bool isCrowded() const;

 private:
  friend Charge;

  struct State {
    std::shared_ptr<Ledger> ledger;
    std::string tenant;
    // The ledger's mutex guards these two.
    uint64_t bytes = 0;
    bool refused = false;
  };

  [[nodiscard]] absl::StatusOr<Charge> open(uint64_t bytes, uint64_t scratch, bool input) const;

  std::shared_ptr<State> state_;
};

class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept { *this = std::move(other); }
  Charge& operator=(Charge&& other) noexcept;
  ~Charge() { settle(0); }

  // Gives the scratch back, and corrects the rest to what is really held.
  void settle(uint64_t bytes);
  // Both are of one account, and neither is for an input.
  void absorb(Charge other);
  // The charge lasts as long as the buffer does.
  storage::Bytes attachTo(std::string buffer) &&;

 private:
  friend Account;

  // With the ledger's mutex.
  void book(uint64_t bytes, uint64_t scratch);

  std::shared_ptr<Account::State> account_;
  bool input_ = false;
  uint64_t bytes_ = 0;
  uint64_t scratch_ = 0;
};

}  // namespace passmill::server
