#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "server/workers/worker_process.h"

namespace passmill::server {

// Warm processes whose threads have turned to another namespace. Past its capacity, it ends the one
// that has waited longest.
class IdleWorkers {
 public:
  explicit IdleWorkers(size_t capacity) : capacity_(capacity) {}

  // Keeps `process`, which has served `served`. Returns one that has served `wanted`, or null.
  std::unique_ptr<WorkerProcess> exchange(const std::string& served,
                                          std::unique_ptr<WorkerProcess> process,
                                          const std::string& wanted);

 private:
  struct Idle {
    std::string space;
    std::unique_ptr<WorkerProcess> process;
  };

  const size_t capacity_;
  std::mutex mutex_;
  // Most recent first.
  std::list<Idle> idle_;
};

}  // namespace passmill::server
