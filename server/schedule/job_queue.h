#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "compiler/driver/context/breadcrumb.h"
#include "server/observe/metrics.h"
#include "server/schedule/round_robin.h"
#include "server/schedule/task.h"

namespace passmill::server {

// The jobs that wait for a worker, and the memory of those that run.
//
// RoundRobin decides which is next. A job starts when its likely memory fits in the budget. If the
// running jobs outgrow the budget all the same, the youngest stops and waits again, now known to be
// larger.
class JobQueue {
 public:
  using Clock = std::chrono::steady_clock;
  // Called once, unless the job was cancelled, with the charge for the reply. ABORTED means that
  // the toolchain is no longer the task's.
  using Done = std::function<void(absl::StatusOr<worker::JobResult>, Charge)>;

  class Entry : public RoundRobin::Job {
   public:
    Entry(Task task, Done done) : Job(std::move(task)), done(std::move(done)) {}

    const Done done;
    std::atomic<bool> cancelled = false;

   private:
    friend JobQueue;
    Clock::time_point queued_ = Clock::now();
    uint64_t reserved_bytes_ = 0;
    uint64_t resident_bytes_ = 0;
    std::shared_ptr<const worker::Breadcrumb> breadcrumb_;
  };

  JobQueue(unsigned max_length, uint64_t memory_budget, Metrics& metrics);

  // RESOURCE_EXHAUSTED if the queue is full and the tenant has its share of it. The steps of a
  // continuation always get in, since their job was admitted.
  absl::StatusOr<std::shared_ptr<Entry>> push(Task task, Done done);
  // Takes the job out of the queue, or tells its worker to stop.
  void cancel(const std::shared_ptr<Entry>& entry);
  // Makes a batch job interactive.
  void promote(const std::shared_ptr<Entry>& entry);
  // What the job's worker is doing. Empty if it has none.
  std::string activity(const Entry& entry);

  // For the workers.

  // Waits for a job that can run. Null once `stop` is requested.
  std::shared_ptr<Entry> pop(const std::stop_token& stop);
  void attach(Entry& entry, std::shared_ptr<const worker::Breadcrumb> breadcrumb);
  // Notes a running job's memory. False if the job must stop, to be requeued.
  bool admitMemory(Entry& entry, uint64_t resident_bytes);
  // What the running jobs leave of the budget.
  uint64_t freeMemory();
  // Ends a run.
  void release(const std::shared_ptr<Entry>& entry, bool requeue);

 private:
  [[nodiscard]] bool frontCanRun() const;

  const unsigned max_length_;
  const uint64_t memory_budget_;
  Metrics& metrics_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  RoundRobin order_;
  // Oldest first.
  std::list<std::shared_ptr<Entry>> running_;
};

}  // namespace passmill::server
