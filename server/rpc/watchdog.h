// Clients may be idle or slow for as long as nobody needs what they hold. When something runs
// short, the watchdog ends calls and connections, of whoever has the most:
//
//   What is short   What it ends
//   connections     Strangers' connections, which have made no call with credentials, and then
//                   those without a request in progress.
//   threads         Calls that only wait for their clients.
//   the ledger,     Calls whose clients are 5 seconds behind with an upload, or with reading a
//   or the queue    reply.
//   memory          Strangers' connections, and calls or connections in the middle of a message.
//                   gRPC gathers a whole message before anyone can charge for it, so this goes by
//                   the process's size. If that is too slow, the intake resets connections.
#pragma once

#include <thread>

#include "server/observe/metrics.h"
#include "server/rpc/call.h"
#include "server/rpc/intake.h"
#include "server/settings/settings.h"

namespace passmill::server {

class Watchdog {
 public:
  // Twice as many, for a second.
  static constexpr size_t kMaxIdleCalls = 1024;

  Watchdog(const Settings& settings, Connections& connections, Calls& calls, Ledger& ledger,
           Metrics& metrics);

  // Whether one more can be accepted. If not, it ends some, which takes a moment to have effect.
  bool makeRoomForConnection();

 private:
  using Clock = Call::Clock;
  using AllCalls = absl::flat_hash_set<Call*>;
  using OpenConnections = std::vector<std::shared_ptr<Connection>>;
  enum class Shortage : uint8_t { kConnections, kThreads, kRequests, kMemory };

  void look();
  void endIdleCalls(const AllCalls& calls);
  void endLateCalls(const AllCalls& calls);
  // Each round ends twice as many calls as the one before.
  void freeMemory(unsigned round);
  // These return how many they have ended.
  size_t endUnwelcome(const OpenConnections& open, unsigned round);
  size_t endSenders(const OpenConnections& open, unsigned round);
  void count(Shortage shortage, size_t ended);

  Connections& connections_;
  Calls& calls_;
  Ledger& ledger_;
  const size_t max_connections_;
  prometheus::Gauge& held_bytes_;
  prometheus::Gauge& open_connections_;
  std::array<prometheus::Counter*, 4> ended_{};
  std::array<std::atomic<Clock::time_point>, 4> next_warning_{};
  Clock::time_point next_count_;
  Clock::time_point next_memory_check_;
  Intake intake_;
  std::jthread thread_;
};

}  // namespace passmill::server
