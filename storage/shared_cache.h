// Sealed entries (seal.h) in Redis, in pieces of up to 1 MiB so that none holds Redis up:
//
//   NAME           = the number of pieces, 4 bytes, little-endian; then piece 0
//   NAME:NONCE:N   = piece N, where NONCE is the start of piece 0 in hexadecimal
//
// Piece 0 is written last, and two writers' other pieces have different names.
#pragma once

#include <atomic>
#include <span>

#include "server/observe/metrics.h"
#include "server/settings/settings.h"
#include "storage/redis_pool.h"
#include "storage/seal.h"

namespace passmill::server {

// Every fault is a miss. Once Redis has failed to answer, requests leave it alone until it answers
// a ping in time.
class SharedCache {
 public:
  // Null if the settings name none.
  static absl::StatusOr<std::unique_ptr<SharedCache>> open(const Settings& settings,
                                                           Metrics& metrics);

  std::optional<std::string> find(const storage::Digest& key);
  // Waits a few milliseconds at most.
  void store(const storage::Digest& key, std::shared_ptr<const std::string> payload);
  absl::Status erase(std::span<const storage::Digest> keys);
  absl::Status clear();

 private:
  using Clock = std::chrono::steady_clock;

  SharedCache(RedisAddress address, std::string secret, const Settings& settings, Metrics& metrics);

  RedisPool::Reply ask(std::vector<std::string> command);
  // Empty if there is none.
  absl::StatusOr<std::string> read(const std::string& name);
  RedisPool::Reply write(Redis& redis, const storage::Digest& key, const std::string& payload);
  void keepAlive(std::vector<std::string> names);
  void note(const absl::Status& fault);
  void ping();

  const RedisAddress address_;
  const Seal seal_;
  const std::string ttl_;
  const std::chrono::microseconds timeout_;

  prometheus::Gauge& up_gauge_;
  prometheus::Family<prometheus::Counter>& errors_;
  prometheus::Counter& cache_faults_;
  std::atomic<bool> up_ = true;
  std::atomic<Clock::time_point> next_warning_;
  std::atomic<uint64_t> unwritten_bytes_ = 0;

  // Apart, so that no lookup waits behind a large entry.
  RedisPool readers_;
  RedisPool writers_;
  std::jthread pinger_;
};

}  // namespace passmill::server
