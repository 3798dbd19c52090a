#include "server/schedule/account_room.h"

#include <algorithm>

namespace passmill::server {
namespace {

constexpr uint64_t kScratchCopies = 2;

uint64_t sizeOfLookup(const storage::Lookup& found) {
  return found.ok() && *found ? (*found)->size() : 0;
}

}  // namespace

absl::Status AccountRoom::awaitRoomFor(uint64_t bytes) {
  absl::StatusOr<Charge> charge = account_.take(bytes, kScratchCopies * bytes);
  if (!charge.ok()) return charge.status();
  const std::scoped_lock lock(mutex_);
  charge_.absorb(*std::move(charge));
  largest_ = paid_ahead_ = bytes;
  return absl::OkStatus();
}

std::vector<storage::Lookup> AccountRoom::get(storage::Store& store,
                                              std::span<const storage::Digest> keys) {
  const Scope scope(shared_from_this());
  std::vector<storage::Lookup> found = store.get(keys);
  const std::scoped_lock lock(mutex_);
  for (const storage::Lookup& each : found) found_bytes_ += sizeOfLookup(each);
  returned_ = true;
  charge_.settle(found_bytes_);
  return found;
}

void AccountRoom::drop(storage::Lookup& found) {
  const uint64_t bytes = sizeOfLookup(std::exchange(found, storage::Bytes()));
  if (bytes == 0) return;
  const std::scoped_lock lock(mutex_);
  found_bytes_ -= bytes;
  charge_.settle(found_bytes_);
}

bool AccountRoom::takeForRead(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (returned_) return false;
  if (bytes <= paid_ahead_) {
    paid_ahead_ -= bytes;
    return true;
  }
  const uint64_t largest = std::max(largest_, bytes);
  std::optional<Charge> more = account_.takeIfFree(bytes, kScratchCopies * (largest - largest_));
  if (!more) return false;
  charge_.absorb(*std::move(more));
  largest_ = largest;
  return true;
}

std::shared_ptr<const void> AccountRoom::takeForWrite(uint64_t bytes) {
  // As scratch, so that the request is not called too large for a slow server's sake.
  std::optional<Charge> charge = account_.takeIfFree(0, bytes);
  return charge ? std::make_shared<const Charge>(*std::move(charge)) : nullptr;
}

}  // namespace passmill::server
