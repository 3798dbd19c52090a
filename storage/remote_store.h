// A store on a server, which may be slow or gone without holding a caller up.
//
// - A caller waits for as long as answers keep coming, and at most the timeout for each. So a
//   large entry or batch is not mistaken for a slow server, nor is a wait for a free connection.
// - An outage begins when the server cannot be reached or misses the timeout. Until it answers a
//   ping, which is tried every second, every get is a miss at once.
// - Writes are queued (backlog.h), and sent by connections of their own, so that no get waits for
//   one. They are the puts, and the renewals that follow hits.
// - When a write fails, as on a replica, gets go on and writes pause. Writing is tried every
//   second. A put waits that out for half a minute, so a failover loses none.
//
// A fault often comes when nobody waits any more. So all of them go to the observer, and get and
// put return none.
#pragma once

#include <atomic>
#include <chrono>

#include "storage/backlog.h"
#include "storage/connection_pool.h"

namespace passmill::storage {

// Whether a fault is the server's absence, and not its answer to one call.
inline bool isOutage(const absl::Status& fault) {
  return absl::IsUnavailable(fault) || absl::IsDeadlineExceeded(fault);
}

class RemoteStore final : public Store {
 public:
  // The defaults suit Redis.
  struct Options {
    std::chrono::microseconds timeout = std::chrono::milliseconds(250);
    // A larger batch is divided among the readers.
    size_t keys_per_get = 512;
    unsigned readers = 32;
    unsigned writers = 8;
    // While nothing fails.
    std::chrono::seconds ping_interval{1};
    uint64_t backlog_bytes = uint64_t{256} << 20;
  };

  enum class Health : uint8_t { kDown, kOnlyReads, kUp };

  // Called on any thread, from the constructor on. They must not call the store.
  struct Observer {
    // The connection's fault, DEADLINE_EXCEEDED, or RESOURCE_EXHAUSTED for a call that was dropped.
    std::function<void(const absl::Status&)> on_fault;
    // It has changed. It starts as kUp.
    std::function<void(Health)> on_health = [](Health) {};
    SizeObserver on_backlog = [](uint64_t) {};
  };

  // Waits for the first ping.
  RemoteStore(const Connect& connect, const Options& options, Observer observer);
  // Gives queued writes a few seconds, unless they are paused.
  ~RemoteStore() override;

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // Waits a few milliseconds at most, and not at all for a server that takes longer.
  absl::Status put(const Digest& key, Bytes bytes) override;
  // These two try the server even in an outage, and return their fault as well.
  absl::Status remove(std::span<const Digest> keys) override;
  absl::Status clear() override;

  // The puts that have not been sent yet.
  Backlog& backlog() { return backlog_; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status askToRemove(std::function<absl::Status(Connection&)> removal);
  void write(Connection& connection, const Digest& key, const Bytes& bytes,
             const Backlog::Place& place, Clock::time_point begin_by);
  void queueRenewal(std::vector<std::string> names);
  // False if they are still paused then.
  bool awaitWrites(Clock::time_point until);
  [[nodiscard]] bool mayStillWrite() const { return Clock::now() < stop_by_.load(); }

  [[nodiscard]] Health health() const;
  void set(std::atomic<bool>& ability, bool value);
  void reportRead(const absl::Status& fault);
  void reportWrite(const absl::Status& fault);
  void checkServer();

  const Options options_;
  const Observer observer_;
  // For changes to the next three.
  std::mutex mutex_;
  std::atomic<bool> reads_ = true;
  std::atomic<bool> writes_ = true;
  std::atomic<Clock::time_point> stop_by_ = Clock::time_point::max();
  std::condition_variable changed_;
  std::atomic<Clock::time_point> next_ping_;
  // Whether the last put took only milliseconds.
  std::atomic<bool> nearby_ = true;
  Backlog backlog_;
  ConnectionPool readers_;
  ConnectionPool writers_;
  ConnectionPool checker_;
  std::jthread pinger_;
};

}  // namespace passmill::storage
