#pragma once

#include <absl/status/status.h>
#include <absl/strings/numbers.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace passmill::storage {

// The memory that a store may take for its caller. Only the store at the bottom learns an entry's
// size before it holds the entry, so that one asks. Any thread may, and an answer never waits.
class Room {
 public:
  // While it lives, this thread's calls to a store have that room. Null has no limit.
  class Scope {
   public:
    explicit Scope(std::shared_ptr<Room> room) : outer_(std::exchange(slot(), std::move(room))) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { slot() = std::move(outer_); }

   private:
    std::shared_ptr<Room> outer_;
  };

  Room() = default;
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  virtual ~Room() = default;

  static const std::shared_ptr<Room>& current() { return slot(); }

  // For an entry that a get is about to read.
  virtual bool takeForRead(uint64_t bytes) = 0;
  // For a write that outlasts its put, until the result is let go. Null if there is no room.
  virtual std::shared_ptr<const void> takeForWrite(uint64_t bytes) = 0;

 private:
  static std::shared_ptr<Room>& slot() {
    thread_local std::shared_ptr<Room> room;
    return room;
  }
};

// A store returns the refusal as that entry's lookup, and goes on with the others.
inline absl::Status askRoomToRead(uint64_t bytes) {
  const std::shared_ptr<Room>& room = Room::current();
  if (!room || room->takeForRead(bytes)) return absl::OkStatus();
  return absl::OutOfRangeError(std::to_string(bytes));
}

// The entry's size, if the status is such a refusal. That is no fault of the store.
inline std::optional<uint64_t> roomWanted(const absl::Status& status) {
  uint64_t bytes = 0;
  if (!absl::IsOutOfRange(status) || !absl::SimpleAtoi(status.message(), &bytes)) return {};
  return bytes;
}

}  // namespace passmill::storage
