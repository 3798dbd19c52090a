#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "storage/connection.h"

namespace passmill::storage {

// Threads that make calls on connections. A caller can so stop waiting at any moment, whatever
// holds the server up: a name lookup, or a reply that trickles.
//
// A call has parts, which run in parallel. The next part is of the tenant with the fewest running,
// and no tenant gets all the threads (requester.h). A tenant's calls take turns, one part each.
class ConnectionPool {
 public:
  struct Call {
    size_t parts = 1;
    std::function<void(Connection&, size_t part)> work;
    KeepGoing keep_going;
  };

  // It starts with one thread, and adds one when all are busy.
  ConnectionPool(Connect connect, unsigned max_threads);
  // Does the work that still waits.
  ~ConnectionPool();

  // For the current Requester.
  void submit(Call call);

 private:
  struct Waiting {
    std::shared_ptr<const Call> call;
    size_t next_part = 0;
  };
  struct Lane {
    std::deque<Waiting> waiting;
    unsigned running = 0;
    uint64_t last_turn = 0;
  };
  using Lanes = std::map<std::string, Lane>;
  // A connection, and the call that has it.
  struct Line {
    std::shared_ptr<const Call> call;
    std::unique_ptr<Connection> connection;
  };

  // The end, if no part may start.
  Lanes::iterator nextLane();
  void wakeForNext();
  std::unique_ptr<Line> takeLine();
  void serve();

  const Connect connect_;
  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // Of the tenants with a part that waits or runs.
  Lanes lanes_;
  // The last is used first, since a server closes those that have long been idle.
  std::vector<std::unique_ptr<Line>> idle_;
  unsigned running_ = 0;
  uint64_t turns_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace passmill::storage
