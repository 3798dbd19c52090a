#include "storage/backlog.h"

#include "storage/requester.h"
#include "storage/room.h"

namespace passmill::storage {

std::shared_ptr<const Backlog::Place> Backlog::add(uint64_t bytes,
                                                   const std::optional<Digest>& key) {
  // About what queueing a write takes. It also bounds their number.
  constexpr uint64_t kOverheadBytes = 1024;
  auto write = std::make_unique<Write>();
  write->tenant = Requester::current();
  write->key = key;
  write->bytes = bytes + kOverheadBytes;

  std::unique_lock lock(mutex_);
  const auto own = held_.find(write->tenant);
  const uint64_t held = own == held_.end() ? 0 : own->second;
  const uint64_t left = capacity_ - total_;
  if (write->bytes <= left && isWithinShare(held + write->bytes, left - write->bytes)) {
    held_[write->tenant] += write->bytes;
    total_ += write->bytes;
  } else if (extra_ > 0) {
    return nullptr;
  } else {
    if (const std::shared_ptr<Room>& room = Room::current()) {
      write->callers_room = room->takeForWrite(write->bytes);
      if (!write->callers_room) return nullptr;
    }
    write->is_extra = true;
    extra_ = write->bytes;
  }
  if (key) {
    if (Write* older = std::exchange(newest_[*key], write.get())) older->outdated = true;
  }
  on_size_(total_ + extra_);
  lock.unlock();
  return std::shared_ptr<Write>(write.release(), [this](const Write* done) {
    release(*done);
    delete done;
  });
}

void Backlog::release(const Write& write) {
  const std::scoped_lock lock(mutex_);
  if (write.is_extra) {
    extra_ = 0;
  } else {
    total_ -= write.bytes;
    held_[write.tenant] -= write.bytes;
    if (held_[write.tenant] == 0) held_.erase(write.tenant);
  }
  if (write.key) {
    const auto newest = newest_.find(*write.key);
    if (newest != newest_.end() && newest->second == &write) newest_.erase(newest);
  }
  on_size_(total_ + extra_);
}

void Backlog::outdate(std::span<const Digest> keys) {
  const std::scoped_lock lock(mutex_);
  for (const Digest& key : keys) {
    if (const auto found = newest_.find(key); found != newest_.end())
      found->second->outdated = true;
  }
}

void Backlog::outdateAll() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, write] : newest_) write->outdated = true;
}

}  // namespace passmill::storage
