#pragma once

#include <mutex>

#include "server/schedule/ledger.h"
#include "storage/room.h"

namespace passmill::server {

// Charges what a store holds for one call to a request's account.
//
// A get is charged each entry, and twice the largest as scratch. That covers the unsealed copy, and
// keeps requests from filling the ledger with entries that none of them has room to unpack.
class AccountRoom final : public storage::Room, public std::enable_shared_from_this<AccountRoom> {
 public:
  explicit AccountRoom(Account account) : account_(std::move(account)) {}

  // Waits for room for the one entry of the coming get. It fails as Account::take does.
  absl::Status awaitRoomFor(uint64_t bytes);
  // Once. Afterwards it is charged just the entries that it returns.
  std::vector<storage::Lookup> get(storage::Store& store, std::span<const storage::Digest> keys);
  // Lets one of those go.
  void drop(storage::Lookup& found);

  bool takeForRead(uint64_t bytes) override;
  std::shared_ptr<const void> takeForWrite(uint64_t bytes) override;

 private:
  const Account account_;
  std::mutex mutex_;
  Charge charge_;
  uint64_t largest_ = 0;
  uint64_t paid_ahead_ = 0;
  uint64_t found_bytes_ = 0;
  // A reader that the get no longer waited for may still ask.
  bool returned_ = false;
};

}  // namespace passmill::server
