// How a replica learns of the clears and evictions that the others were asked for. Terms:
//
//   removal   A clear, or the eviction of some keys.
//   stamp     A number that names a removal. It is greater than all those that its maker knew.
//   record    The fleet's removals, as one entry of the shared store (cache/removals.proto).
//
// Each replica reads the record once in each interval, and applies the removals that it does not
// know. It keeps those that it knows in a file beside its disk cache, so a restart neither repeats
// nor skips one. No stamp is compared with a clock.
//
// The store has no transactions, and may drop the record. So the record is a set that only grows: a
// replica that knows more than it has read writes the union. For example, if A and B evict at once:
//
//   A writes {a}, and B overwrites that with {b}. A reads {b}, applies b, and writes {a, b}.
//
// A missing record is an empty one, which removes nothing and is written again in the same way.
//
// The record has room for some 4,000 keys, and then forgets the oldest removals. A replica that
// never saw the last of those cannot tell what it missed, and takes that for a clear.
#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>

#include "cache/removals.pb.h"
#include "storage/store.h"

namespace passmill::server {

class Removals {
 public:
  // None stand for all.
  using Keys = std::span<const storage::Digest>;
  using Apply = std::function<void(Keys)>;

  // All replicas must have the same, since one waits for the reads of the others.
  static constexpr std::chrono::milliseconds kInterval{1000};

  // Applies what was missed before it returns. `file` is empty if nothing outlives the process.
  Removals(storage::Store& shared, std::filesystem::path file, Apply apply,
           std::chrono::milliseconds interval = kInterval);

  // For a removal that the caller has applied here. Returns when every replica that the store
  // answers within a quarter of the interval has read it.
  absl::Status announce(Keys keys);
  // To be called before a lookup. It waits only if this process has stood still, and so has missed
  // its read. It does not wait for a store that is slow.
  void catchUp();

 private:
  using Clock = std::chrono::steady_clock;

  // Each of these needs mutex_.
  cache::Removals readRecord();
  void learn(const cache::Removals& record);
  void writeRecord();
  void save();

  uint64_t add(Keys keys);
  // Whether the record has that removal. If not, it is written.
  bool confirm(uint64_t stamp);
  void poll();

  storage::Store& shared_;
  const std::filesystem::path file_;
  const Apply apply_;
  const std::chrono::milliseconds interval_;
  // For one read.
  const std::chrono::milliseconds allowance_ = interval_ / 4;

  std::mutex mutex_;
  cache::Removals known_;
  Clock::time_point next_repair_;

  std::mutex polling_mutex_;
  std::condition_variable polled_;
  std::optional<Clock::time_point> polling_since_;
  // By when the next poll should have ended.
  std::atomic<Clock::time_point> fresh_until_;
  std::jthread poller_;
};

}  // namespace passmill::server
