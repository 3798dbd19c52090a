#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "storage/connection.h"

namespace passmill::storage {

// Threads that each have a connection. A caller can so stop waiting at any moment, whatever holds
// the server up: a name lookup, or a reply that trickles.
class ConnectionPool {
 public:
  using Work = std::function<absl::Status(Connection&)>;

  // It starts with one thread, and adds one when all are busy.
  ConnectionPool(Connect connect, unsigned max_threads);

  // Work that has not begun by `begin_by` is dropped, with CANCELLED. Work that still waits when
  // the pool is destroyed is done first.
  std::future<absl::Status> submit(Work work, std::chrono::steady_clock::time_point begin_by,
                                   KeepGoing keep_going);

 private:
  struct Call {
    std::packaged_task<absl::Status(Connection&)> task;
    KeepGoing keep_going;
  };

  void addThread();
  void serve(const std::stop_token& stop);

  const Connect connect_;
  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<Call> waiting_;
  // Calls that wait or run.
  size_t unfinished_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace passmill::storage
