#include "storage/redis/redis_store.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <endian.h>

#include <algorithm>
#include <cstring>

#include "storage/room.h"
#include "support/large_strings.h"

namespace passmill::storage {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr uint32_t kMaxPieces = 256;
constexpr size_t kStartBytes = 12;
// Redis holds the replies to a pipeline in its memory until they are read.
constexpr size_t kKeysPerRoundTrip = 512;

size_t piecesOf(const std::string& entry) {
  return std::max<size_t>(1, (entry.size() + kPieceBytes - 1) / kPieceBytes);
}

// What the value of a first piece says. Zero if it is damaged.
size_t piecesAnnouncedBy(std::string_view first) {
  uint32_t pieces = 0;
  if (first.size() < sizeof pieces) return 0;
  std::memcpy(&pieces, first.data(), sizeof pieces);
  pieces = le32toh(pieces);
  const size_t bytes = first.size() - sizeof pieces;
  return pieces <= kMaxPieces && (pieces == 1 ? bytes <= kPieceBytes : bytes == kPieceBytes)
             ? pieces
             : 0;
}

// A first piece is kept only if there is room for its whole entry.
void keepIfThereIsRoom(RedisClient::Reply& reply) {
  if (!reply.ok() || reply->empty() || reply->front().empty()) return;
  const size_t pieces = piecesAnnouncedBy(reply->front());
  const size_t bytes = pieces > 1 ? pieces * kPieceBytes : reply->front().size();
  if (absl::Status room = askRoomToRead(bytes); !room.ok()) reply = std::move(room);
}

std::string pieceName(const std::string& name, const std::string& entry, size_t index) {
  return absl::StrCat(name, ":", absl::BytesToHexString(entry.substr(0, kStartBytes)), ":", index);
}

// Nothing for the name of a first piece.
std::optional<std::string> startInPieceName(const std::string& name) {
  const std::vector<std::string> fields = absl::StrSplit(name, ':');
  if (fields.size() != 5) return std::nullopt;
  return absl::HexStringToBytes(fields[3]);
}

std::vector<std::string> namesOf(std::span<const Digest> keys) {
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const Digest& key : keys) names.push_back(RedisStore::nameOf(key));
  return names;
}

}  // namespace

std::vector<Lookup> RedisStore::get(std::span<const Digest> keys) {
  std::vector<Lookup> found;
  found.reserve(keys.size());
  to_renew_.clear();
  absl::Status lost;
  while (found.size() < keys.size() && lost.ok()) {
    const std::vector<std::string> names = namesOf(
        keys.subspan(found.size(), std::min(kKeysPerRoundTrip, keys.size() - found.size())));
    absl::StatusOr<std::vector<Value>> values = read(names, keepIfThereIsRoom);
    lost = values.status();
    for (size_t i = 0; i < names.size() && lost.ok(); ++i) {
      const absl::Status& status =
          found.emplace_back(assemble(names[i], std::move((*values)[i]))).status();
      if (absl::IsUnavailable(status) || absl::IsCancelled(status)) lost = status;
    }
  }
  while (found.size() < keys.size()) found.emplace_back(lost);
  return found;
}

absl::StatusOr<std::vector<RedisStore::Value>> RedisStore::read(std::span<const std::string> names,
                                                                RedisClient::OnReply on_reply) {
  // GET and MGET would bring in whatever size someone has put there.
  const std::string last_byte = std::to_string(sizeof(uint32_t) + kPieceBytes);
  std::vector<RedisClient::Command> commands;
  commands.reserve(names.size());
  for (const std::string& name : names) commands.push_back({"GETRANGE", name, "0", last_byte});
  auto replies = redis_.pipeline(commands, on_reply);
  if (!replies.ok()) return replies.status();
  std::vector<Value> values;
  for (RedisClient::Reply& reply : *replies) {
    if (!reply.ok()) {
      values.emplace_back(reply.status());
    } else {
      values.emplace_back(reply->empty() ? std::string() : std::move(reply->front()));
    }
  }
  return values;
}

Lookup RedisStore::assemble(const std::string& name, Value first) {
  if (!first.ok()) return first.status();
  std::string entry = *std::move(first);
  if (entry.empty()) return Bytes();
  const size_t pieces = piecesAnnouncedBy(entry);
  if (pieces == 0) return damagedEntry();
  entry.erase(0, sizeof(uint32_t));
  if (pieces > 1) reserveLarge(entry, pieces * kPieceBytes);

  for (size_t index = 1; index < pieces; ++index) {
    if (entry.size() != index * kPieceBytes) return damagedEntry();
    const std::string piece_name = pieceName(name, entry, index);
    const absl::StatusOr<std::vector<Value>> values = read({&piece_name, 1});
    if (!values.ok()) return values.status();
    const Value& piece = values->front();
    if (!piece.ok()) return piece.status();
    // Redis evicts pieces one by one.
    if (piece->empty()) return Bytes();
    if (piece->size() > kPieceBytes) return damagedEntry();
    entry += *piece;
  }
  to_renew_.push_back(name);
  for (size_t index = 1; index < pieces; ++index)
    to_renew_.push_back(pieceName(name, entry, index));
  return share(std::move(entry));
}

absl::Status RedisStore::put(const Digest& key, Bytes bytes) {
  const size_t pieces = piecesOf(*bytes);
  if (pieces > kMaxPieces) return remove({&key, 1});
  const auto set = [&](const std::string& name, std::string_view value) {
    return redis_.run({"SET", name, value, "EX", ttl_}).status();
  };
  const auto piece = [&](size_t index) {
    return std::string_view(*bytes).substr(index * kPieceBytes, kPieceBytes);
  };
  const std::string name = nameOf(key);
  for (size_t index = pieces - 1; index > 0; --index) {
    absl::Status status = set(pieceName(name, *bytes, index), piece(index));
    if (!status.ok()) return status;
  }
  const uint32_t count = htole32(pieces);
  return set(name,
             std::string(reinterpret_cast<const char*>(&count), sizeof count).append(piece(0)));
}

// A user who may not run EXPIRE can still write, so only a replica's refusal counts.
absl::Status RedisStore::renew(std::span<const std::string> names) {
  std::vector<RedisClient::Command> commands;
  commands.reserve(names.size());
  for (const std::string& name : names) commands.push_back({"EXPIRE", name, ttl_});
  const auto replies = redis_.pipeline(commands);
  if (!replies.ok()) return replies.status();
  const auto refusal = std::ranges::find_if(*replies, RedisClient::isFromReplica);
  return refusal == replies->end() ? absl::OkStatus() : refusal->status();
}

// With XX, it sets nothing that does not exist.
absl::Status RedisStore::tryWriting() {
  return redis_.run({"SET", absl::StrCat(kPrefix, "probe"), "-", "EX", ttl_, "XX"}).status();
}

absl::Status RedisStore::unlink(std::span<const std::string> names) {
  if (names.empty()) return absl::OkStatus();
  RedisClient::Command command = {"UNLINK"};
  command.insert(command.end(), names.begin(), names.end());
  return redis_.run(command).status();
}

// The other pieces are of no use without the first, and expire.
absl::Status RedisStore::remove(std::span<const Digest> keys) { return unlink(namesOf(keys)); }

absl::Status RedisStore::unlinkOurs(std::span<const std::string> names) {
  const std::string first_byte = std::to_string(sizeof(uint32_t));
  const std::string last_byte = std::to_string(sizeof(uint32_t) + kStartBytes - 1);
  std::vector<std::string> ours;
  std::vector<RedisClient::Command> commands;
  for (const std::string& name : names) {
    const std::optional<std::string> start = startInPieceName(name);
    if (!start) commands.push_back({"GETRANGE", name, first_byte, last_byte});
    if (start && is_ours_(*start)) ours.push_back(name);
  }
  const auto replies = redis_.pipeline(commands);
  if (!replies.ok()) return replies.status();
  for (size_t i = 0; i < commands.size(); ++i) {
    const RedisClient::Reply& start = (*replies)[i];
    if (absl::StartsWith(start.status().message(), "WRONGTYPE")) continue;
    if (!start.ok()) return start.status();
    if (!start->empty() && is_ours_(start->front())) ours.emplace_back(commands[i][1]);
  }
  return unlink(ours);
}

absl::Status RedisStore::clear() {
  const std::string pattern = absl::StrCat(kPrefix, "*");
  std::string cursor = "0";
  do {
    const RedisClient::Reply found =
        redis_.run({"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"});
    if (!found.ok()) return found.status();
    if (found->empty()) return absl::FailedPreconditionError("SCAN gave no cursor");
    cursor = found->front();
    if (absl::Status status = unlinkOurs(std::span(*found).subspan(1)); !status.ok()) return status;
  } while (cursor != "0");
  return absl::OkStatus();
}

}  // namespace passmill::storage
