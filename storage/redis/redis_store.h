// Entries in Redis, in pieces of up to 1 MiB so that none holds Redis up. Format version 1:
//
//   passmill:1:KEY           the number of pieces, 4 bytes, little-endian; then piece 0
//   passmill:1:KEY:START:N   piece N
//
// KEY and START are in hexadecimal, and START is the entry's first 12 bytes. In a sealed entry
// those are random, so the pieces of two writers do not mix. Piece 0 is written last.
#pragma once

#include "storage/redis/client.h"

namespace passmill::storage {

class RedisStore final : public Connection {
 public:
  // An entry expires `ttl` after its last use. `timeout` is for each wait on the socket.
  RedisStore(RedisAddress address, std::chrono::seconds ttl, std::chrono::microseconds timeout,
             KeepGoing keep_going)
      : redis_(std::move(address), timeout, std::move(keep_going)),
        ttl_(std::to_string(ttl.count())) {}

  static std::string nameOf(const Digest& key) { return kPrefix + toHex(key); }

  // One round trip for up to 512 keys, and one for each piece after an entry's first.
  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // An entry of more than 256 MiB is not kept.
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  // Leaves other programs' keys alone.
  absl::Status clear() override;
  // Renews the time to live of every piece.
  absl::Status touch(std::span<const Entry> entries) override;
  absl::Status ping() override { return redis_.run({"PING"}).status(); }

 private:
  static constexpr const char* kPrefix = "passmill:1:";

  // What Redis has under a name, which is empty if it has nothing.
  using Value = absl::StatusOr<std::string>;

  // One round trip.
  absl::StatusOr<std::vector<Value>> read(std::span<const std::string> names);
  Lookup assemble(const std::string& name, Value first);
  absl::Status unlink(std::span<const std::string> names);

  RedisClient redis_;
  const std::string ttl_;
};

}  // namespace passmill::storage
