// A store on a server, which may be slow or gone without holding a caller up.
//
// - A caller waits for as long as answers keep coming, and at most the timeout for each. So a
//   large entry or batch is not mistaken for a slow server.
// - An outage begins when the server cannot be reached or misses the timeout. Until it answers a
//   ping, which is tried every second, every get is a miss and every put is dropped, at once.
// - Writes are queued, up to a bound, and sent by connections of their own, so that no get waits
//   for one. They are the puts, and the touches that follow hits.
//
// A fault often comes when nobody waits any more. So all of them go to the observer, and get and
// put return none.
#pragma once

#include <atomic>

#include "storage/connection_pool.h"

namespace passmill::storage {

// Whether a fault is the server's absence, and not its answer to one call.
inline bool isOutage(const absl::Status& fault) {
  return absl::IsUnavailable(fault) || absl::IsDeadlineExceeded(fault);
}

class RemoteStore final : public Store {
 public:
  // Called on any thread, from the constructor on.
  struct Observer {
    // The connection's fault, or DEADLINE_EXCEEDED.
    std::function<void(const absl::Status&)> on_fault;
    // The server answered a ping.
    std::function<void(bool ends_outage)> on_ping;
  };

  // Waits for the first ping.
  RemoteStore(const Connect& connect, std::chrono::microseconds timeout, Observer observer);

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // Waits a few milliseconds at most.
  absl::Status put(const Digest& key, Bytes bytes) override;
  // These two try the server even in an outage, and return their fault as well.
  absl::Status remove(std::span<const Digest> keys) override;
  absl::Status clear() override;

 private:
  // `work` may outlive the call, so it must own what it uses.
  absl::Status ask(ConnectionPool::Work work);
  // The work holds `bytes` of entries. If it is dropped at once, the future is not valid.
  std::future<absl::Status> queueWrite(uint64_t bytes, ConnectionPool::Work work);
  void touchHits(std::span<const Digest> keys, std::span<const Lookup> found);
  void report(const absl::Status& fault);
  void ping();

  const std::chrono::microseconds timeout_;
  const Observer observer_;
  std::atomic<bool> up_ = true;
  std::atomic<uint64_t> unwritten_bytes_ = 0;
  ConnectionPool readers_;
  ConnectionPool writers_;
  std::jthread pinger_;
};

}  // namespace passmill::storage
