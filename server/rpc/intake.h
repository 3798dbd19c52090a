// What gRPC reads from its clients' sockets. It gathers whole messages, on as many threads as there
// are calls, which outruns any thread that only watches. So the daemon defines recvmsg, which gRPC
// reads with, and the readers themselves keep it under its ceiling: there, a connection that holds
// more than its share of unfinished messages is reset. Making it wait would stop gRPC's pollers.
#pragma once

#include <functional>

#include "server/observe/metrics.h"
#include "server/rpc/connections.h"
#include "server/settings/settings.h"

namespace passmill::server {

// There can be one in a process.
class Intake {
 public:
  // Any thread may call `on_reset`.
  Intake(const Settings& settings, Connections& connections, Metrics& metrics,
         std::function<void()> on_reset);
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake();

  // Whether the process is within kFloodReserveBytes of its ceiling, or over it.
  [[nodiscard]] bool isNearlyFull() const;

  // For recvmsg, with any descriptor. False if it has ended that connection.
  bool admit(int fd, uint64_t bytes);

 private:
  [[nodiscard]] uint64_t ceiling() const;
  [[nodiscard]] bool isOverItsShare(const Connection& connection, Connection::Count count) const;

  Connections& connections_;
  // Without the memory cache.
  const uint64_t max_resident_bytes_;
  const prometheus::Gauge& cached_bytes_;
  const std::function<void()> on_reset_;
  std::atomic<uint64_t> read_bytes_ = 0;
  // How far it was over its ceiling when it was last measured.
  std::atomic<uint64_t> excess_bytes_ = 0;
};

}  // namespace passmill::server
