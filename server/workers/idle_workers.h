#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "server/workers/worker_process.h"

namespace passmill::server {

// Warm processes whose threads have turned to another namespace.
class IdleWorkers {
 public:
  // A namespace has no use for more processes than there are threads.
  explicit IdleWorkers(size_t threads) : most_of_a_space_(threads) {}

  // Keeps `process`, which has served `served`. Returns one that has served `wanted`, or null.
  std::unique_ptr<WorkerProcess> exchange(const std::string& served,
                                          std::unique_ptr<WorkerProcess> process,
                                          const std::string& wanted);
  // Ends those that have waited longest.
  void keepAtMost(size_t count);

 private:
  struct Idle {
    std::string space;
    std::unique_ptr<WorkerProcess> process;
  };

  const size_t most_of_a_space_;
  std::mutex mutex_;
  // Most recent first.
  std::list<Idle> idle_;
};

}  // namespace passmill::server
