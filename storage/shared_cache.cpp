#include "storage/shared_cache.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <endian.h>

#include <cstring>

#include "server/access/secret_file.h"
#include "server/observe/log.h"

namespace passmill::server {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
// Larger entries stay in the tiers of the daemon that made them.
constexpr uint32_t kMaxPieces = 256;
constexpr uint64_t kMaxUnwrittenBytes = uint64_t{256} << 20;
constexpr size_t kMinSecretBytes = 16;
constexpr unsigned kReaders = 8;
constexpr unsigned kWriters = 2;
constexpr auto kPingInterval = std::chrono::seconds(1);
// Enough for a Redis nearby, so that another replica finds the entry as soon as the reply is out.
constexpr auto kWaitForWrite = std::chrono::milliseconds(5);
constexpr auto kWriteDeadline = std::chrono::seconds(10);

std::string pieceName(const std::string& name, std::string_view sealed, size_t index) {
  return absl::StrCat(name, ":",
                      absl::BytesToHexString(std::string(sealed.substr(0, Seal::kNonceBytes))), ":",
                      index);
}

absl::Status cannotChange(const absl::Status& cause) {
  return absl::FailedPreconditionError(
      absl::StrCat("the shared cache still has its entries: ", cause.message()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedCache>> SharedCache::open(const Settings& settings,
                                                               Metrics& metrics) {
  if (settings.shared_cache.empty()) return nullptr;
  absl::StatusOr<RedisAddress> address = RedisAddress::parse(settings.shared_cache);
  if (!address.ok()) return address.status();
  if (!settings.shared_cache_password_file.empty()) {
    auto password = readSecret(settings.shared_cache_password_file, "--shared-cache-password-file");
    if (!password.ok()) return password.status();
    address->password = *std::move(password);
  }
  absl::StatusOr<std::string> secret = "";
  if (!settings.shared_cache_secret_file.empty()) {
    secret = readSecret(settings.shared_cache_secret_file, "--shared-cache-secret-file");
  }
  if (!secret.ok()) return secret.status();
  if (secret->size() < kMinSecretBytes) {
    return absl::InvalidArgumentError(
        "--shared-cache needs --shared-cache-secret-file with 16 bytes or more, such as the output "
        "of 'openssl rand -hex 32'");
  }
  return std::unique_ptr<SharedCache>(
      new SharedCache(*std::move(address), *std::move(secret), settings, metrics));
}

SharedCache::SharedCache(RedisAddress address, std::string secret, const Settings& settings,
                         Metrics& metrics)
    : address_(std::move(address)),
      seal_(std::move(secret)),
      ttl_(std::to_string(static_cast<int64_t>(settings.shared_cache_ttl_seconds))),
      timeout_(static_cast<int64_t>(settings.shared_cache_timeout_seconds * 1e6)),
      up_gauge_(prometheus::BuildGauge()
                    .Name("passmill_shared_cache_up")
                    .Help("Whether Redis answers in time.")
                    .Register(metrics.registry())
                    .Add({})),
      errors_(prometheus::BuildCounter()
                  .Name("passmill_shared_cache_errors_total")
                  .Help("Commands that failed, and entries that did not open.")
                  .Register(metrics.registry())),
      cache_faults_(metrics.cache_faults),
      readers_(address_, timeout_, kReaders),
      writers_(address_, timeout_, kWriters) {
  for (const char* kind : {"unreachable", "refused", "corrupt"}) errors_.Add({{"kind", kind}});
  ping();
  pinger_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, kPingInterval, [&] { return stop.stop_requested(); }))
      ping();
  });
}

void SharedCache::ping() {
  if (!ask({"PING"}).ok()) return;
  up_gauge_.Set(1);
  if (!up_.exchange(true)) logInfo("shared cache is back");
}

void SharedCache::note(const absl::Status& fault) {
  const char* kind = absl::IsDataLoss(fault) ? "corrupt" : "refused";
  if (absl::IsUnavailable(fault)) {
    kind = "unreachable";
    up_ = false;
    up_gauge_.Set(0);
  } else {
    cache_faults_.Increment();
  }
  errors_.Add({{"kind", kind}}).Increment();
  if (Clock::now() < next_warning_.load()) return;
  next_warning_ = Clock::now() + std::chrono::minutes(1);
  logWarning("shared cache fault", {{"kind", kind}, {"cause", std::string(fault.message())}});
}

RedisPool::Reply SharedCache::ask(std::vector<std::string> command) {
  const Clock::time_point deadline = Clock::now() + timeout_;
  std::future<RedisPool::Reply> future =
      readers_.submit([command = std::move(command)](
                          Redis& redis) { return redis.run({command.begin(), command.end()}); },
                      deadline);
  RedisPool::Reply reply =
      future.wait_until(deadline) == std::future_status::ready
          ? future.get()
          : absl::UnavailableError("no answer in time (--shared-cache-timeout)");
  if (!reply.ok()) note(reply.status());
  return reply;
}

absl::StatusOr<std::string> SharedCache::read(const std::string& name) {
  // GET would bring in whatever size someone has put there.
  RedisPool::Reply reply =
      ask({"GETRANGE", name, "0", std::to_string(kPieceBytes + sizeof(uint32_t))});
  if (!reply.ok()) return reply.status();
  return reply->empty() ? "" : std::move(reply->front());
}

std::optional<std::string> SharedCache::find(const storage::Digest& key) {
  if (!up_) return std::nullopt;
  std::vector<std::string> names = {seal_.nameOf(key)};
  std::string sealed = read(names.front()).value_or("");
  if (sealed.empty()) return std::nullopt;
  uint32_t pieces = 0;
  std::memcpy(&pieces, sealed.data(), std::min(sizeof pieces, sealed.size()));
  pieces = le32toh(pieces);
  sealed.erase(0, sizeof pieces);
  while (names.size() < pieces && pieces <= kMaxPieces &&
         sealed.size() == names.size() * kPieceBytes) {
    names.push_back(pieceName(names.front(), sealed, names.size()));
    // Redis evicts pieces one by one.
    const std::string piece = read(names.back()).value_or("");
    if (piece.empty()) return std::nullopt;
    sealed += piece;
  }
  std::optional<std::string> payload =
      names.size() == pieces ? seal_.open(key, sealed) : std::nullopt;
  if (payload) {
    keepAlive(std::move(names));
  } else {
    note(absl::DataLossError("an entry does not open"));
  }
  return payload;
}

void SharedCache::keepAlive(std::vector<std::string> names) {
  writers_.submit(
      [this, names = std::move(names)](Redis& redis) {
        RedisPool::Reply reply = std::vector<std::string>();
        for (const std::string& name : names) {
          if (reply.ok() && up_) reply = redis.run({"EXPIRE", name, ttl_});
        }
        return reply;
      },
      Clock::now() + kWriteDeadline);
}

void SharedCache::store(const storage::Digest& key, std::shared_ptr<const std::string> payload) {
  if (!up_ || unwritten_bytes_ > kMaxUnwrittenBytes) return;
  const size_t bytes = payload->size();
  unwritten_bytes_ += bytes;
  // It ends with the work, whether that runs or is dropped.
  const std::shared_ptr<void> counted(nullptr, [this, bytes](void*) { unwritten_bytes_ -= bytes; });
  const auto work = [this, key, payload = std::move(payload), counted](Redis& redis) {
    return write(redis, key, *payload);
  };
  writers_.submit(work, Clock::now() + kWriteDeadline).wait_for(kWaitForWrite);
}

RedisPool::Reply SharedCache::write(Redis& redis, const storage::Digest& key,
                                    const std::string& payload) {
  const std::string name = seal_.nameOf(key);
  const std::string sealed = seal_.close(key, payload);
  const size_t pieces = (sealed.size() + kPieceBytes - 1) / kPieceBytes;
  RedisPool::Reply reply = std::vector<std::string>();
  for (size_t index = pieces; index-- > 0 && pieces <= kMaxPieces && reply.ok() && up_;) {
    std::string value = sealed.substr(index * kPieceBytes, kPieceBytes);
    if (index == 0) {
      const uint32_t count = htole32(pieces);
      value.insert(0, reinterpret_cast<const char*>(&count), sizeof count);
    }
    reply =
        redis.run({"SET", index == 0 ? name : pieceName(name, sealed, index), value, "EX", ttl_});
  }
  if (!reply.ok()) note(reply.status());
  return reply;
}

// The other pieces are of no use without the first, and expire.
absl::Status SharedCache::erase(std::span<const storage::Digest> keys) {
  std::vector<std::string> command = {"UNLINK"};
  for (const storage::Digest& key : keys) command.push_back(seal_.nameOf(key));
  const absl::Status status = ask(std::move(command)).status();
  return status.ok() ? status : cannotChange(status);
}

absl::Status SharedCache::clear() {
  std::string cursor = "0";
  do {
    RedisPool::Reply found =
        ask({"SCAN", cursor, "MATCH", absl::StrCat(Seal::kPrefix, "*"), "COUNT", "1000"});
    if (!found.ok() || found->empty()) return cannotChange(found.status());
    cursor = std::exchange(found->front(), "UNLINK");
    if (found->size() > 1) found = ask(*std::move(found));
    if (!found.ok()) return cannotChange(found.status());
  } while (cursor != "0");
  return absl::OkStatus();
}

}  // namespace passmill::server
