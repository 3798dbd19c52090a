#pragma once

#include <thread>
#include <vector>

#include "server/schedule/job_queue.h"
#include "server/workers/courier.h"
#include "server/workers/idle_workers.h"
#include "server/workers/nursery.h"

namespace passmill::server {

// The worker threads. Each owns one process, gives it the queue's jobs one at a time, holds it to
// the limits, and replaces it when needed. A process serves one namespace for life.
class WorkerPool {
 public:
  WorkerPool(const Settings& settings, JobQueue& queue, Nursery& nursery, Metrics& metrics);

 private:
  IdleWorkers idle_;
  // For results whose delivery may wait for the shared cache. At most one delivery for each
  // continuation does so at a time.
  Courier patient_courier_{1024};
  std::vector<std::jthread> threads_;
};

}  // namespace passmill::server
