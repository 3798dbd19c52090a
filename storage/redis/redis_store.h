// Entries in Redis, in pieces of up to 1 MiB so that none holds Redis up. Format version 1:
//
//   passmill:1:KEY           the number of pieces, 4 bytes, little-endian; then piece 0
//   passmill:1:KEY:START:N   piece N
//
// KEY and START are in hexadecimal, and START is the entry's first 12 bytes. In a sealed entry
// those are random, so the pieces of two writers do not mix. Piece 0 is written last.
#pragma once

#include <utility>

#include "storage/redis/client.h"

namespace passmill::storage {

class RedisStore final : public Connection {
 public:
  // Tells this fleet's entries from others', by their first 12 bytes.
  using IsOurs = std::function<bool(std::string_view start)>;

  // An entry expires `ttl` after its last use.
  RedisStore(std::shared_ptr<RedisServer> server, std::chrono::seconds ttl, IsOurs is_ours,
             KeepGoing keep_going)
      : redis_(std::move(server), std::move(keep_going)),
        ttl_(std::to_string(ttl.count())),
        is_ours_(std::move(is_ours)) {}

  static std::string nameOf(const Digest& key) { return kPrefix + toHex(key); }

  // One round trip for up to 512 keys, and one for each piece after an entry's first.
  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // An entry of more than 256 MiB is not kept, and removes the one that it would replace.
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  // Leaves other fleets' and other programs' keys alone.
  absl::Status clear() override;
  // Every piece of every hit.
  std::vector<std::string> takeNamesToRenew() override { return std::exchange(to_renew_, {}); }
  absl::Status renew(std::span<const std::string> names) override;
  absl::Status ping() override { return redis_.run({"PING"}).status(); }
  absl::Status tryWriting() override;

 private:
  static constexpr const char* kPrefix = "passmill:1:";

  // What Redis has under a name, which is empty if it has nothing.
  using Value = absl::StatusOr<std::string>;

  // One round trip.
  absl::StatusOr<std::vector<Value>> read(std::span<const std::string> names,
                                          RedisClient::OnReply on_reply = nullptr);
  Lookup assemble(const std::string& name, Value first);
  absl::Status unlink(std::span<const std::string> names);
  absl::Status unlinkOurs(std::span<const std::string> names);

  RedisClient redis_;
  const std::string ttl_;
  const IsOurs is_ours_;
  std::vector<std::string> to_renew_;
};

}  // namespace passmill::storage
