#include "server/workers/worker_pool.h"

#include <absl/strings/str_cat.h>

#include <optional>

#include "server/observe/log.h"
#include "server/settings/memory_plan.h"
#include "server/workers/tool_process.h"
#include "support/formatting.h"
#include "support/results.h"

namespace passmill::server {
namespace {

using Clock = std::chrono::steady_clock;

// LLVM's allocations leave a process large after a large job.
constexpr uint64_t kMaxIdleBytes = uint64_t{190} << 20;
// For the rare job that meets one change of the toolchain after another.
constexpr int kMaxAttempts = 4;

// Why a running job was stopped.
enum class Stop : uint8_t { kNone, kCancelled, kTime, kMemory, kPressure };

Restart restartAfter(Stop stopped) {
  if (stopped == Stop::kTime) return Restart::kTimeout;
  return stopped == Stop::kCancelled ? Restart::kCancelled : Restart::kMemory;
}

worker::JobResult failure(v1::Outcome outcome, std::string_view message) {
  worker::JobResult reply;
  *reply.mutable_result() = failedResult(outcome, message);
  return reply;
}

class Worker {
 public:
  Worker(unsigned index, const Settings& settings, JobQueue& queue, Nursery& nursery,
         IdleWorkers& idle, Courier& patient_courier, Metrics& metrics)
      : index_(index),
        settings_(settings),
        queue_(queue),
        nursery_(nursery),
        idle_(idle),
        patient_courier_(patient_courier),
        metrics_(metrics) {}

  void serve(const std::stop_token& stop) {
    // A private daemon on a large machine may never need most of its workers.
    if (!settings_.is_private) prepare().IgnoreError();
    while (const std::shared_ptr<JobQueue::Entry> entry = queue_.pop(stop)) {
      std::optional<absl::StatusOr<worker::JobResult>> reply =
          entry->task.tool ? executeTool(*entry, stop) : execute(*entry, stop);
      queue_.release(entry, /*requeue=*/!reply);
      if (reply) deliver(entry, *std::move(reply), std::move(room_).value_or(Charge()));
      room_ = Charge();
      if (stop.stop_requested()) return;
      if (entry->task.tool) continue;
      if (process_ && process_->residentBytes() > kMaxIdleBytes) discard(Restart::kMemory);
      if (!process_) prepare().IgnoreError();
    }
  }

 private:
  // Storing a result takes milliseconds, in which the process could be on its next job.
  void deliver(const std::shared_ptr<JobQueue::Entry>& entry,
               absl::StatusOr<worker::JobResult> reply, Charge charge) {
    // These start further steps, which are looked up on the thread that delivers.
    const bool may_wait = !settings_.shared_cache.empty() &&
                          (entry->task.isStep() || (reply.ok() && reply->has_continuation()));
    if (!may_wait && metrics_.queue_depth.Value() == 0) {
      entry->done(std::move(reply), std::move(charge));
      return;
    }
    Courier& courier = may_wait ? patient_courier_ : courier_;
    courier.send([entry, reply = std::move(reply),
                  charge = std::make_shared<Charge>(std::move(charge))]() mutable {
      entry->done(std::move(reply), std::move(*charge));
    });
  }

  // For a reply, and for the copy that it is read into first.
  bool makeRoom(const Task& task, uint64_t bytes) {
    room_ = Charge();
    room_ = task.account.take(bytes, bytes);
    return room_.ok();
  }

  void discard(Restart reason) {
    process_.reset();
    metrics_.countRestart(reason);
  }

  // Makes sure of a live process with the toolchain that was last seen. A later change is found
  // after the job.
  absl::Status prepare() {
    auto toolchain = nursery_.toolchain(Nursery::Freshness::kKnown);
    // The process may be the newer of the two.
    if (toolchain.ok() && process_ && process_->stamp() != (*toolchain)->stamp) {
      toolchain = nursery_.toolchain(Nursery::Freshness::kNow);
    }
    if (!toolchain.ok()) return toolchain.status();
    if (process_ && !process_->alive()) discard(Restart::kKilled);
    if (process_ && process_->stamp() != (*toolchain)->stamp) discard(Restart::kToolchain);
    if (process_) return absl::OkStatus();
    auto process = nursery_.take();
    if (!process.ok()) return process.status();
    process_ = *std::move(process);
    space_.reset();
    return absl::OkStatus();
  }

  // Makes sure that the process has seen no other namespace's code.
  absl::Status prepareFor(const std::string& space) {
    if (process_ && space_ && space_ != space) {
      process_ = idle_.exchange(*space_, std::move(process_), space);
      trimIdleWorkers();
    }
    absl::Status status = prepare();
    space_ = space;
    return status;
  }

  // Nothing, if the job is to go back to the queue.
  std::optional<absl::StatusOr<worker::JobResult>> execute(JobQueue::Entry& entry,
                                                           const std::stop_token& stop) {
    bool killed_before = false;
    for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
      if (absl::Status status = prepareFor(entry.task.tenant.space); !status.ok()) return status;
      if (process_->hello().description().toolchain() != entry.task.toolchain) break;

      Stop stopped = Stop::kNone;
      std::optional<worker::JobResult> reply = run(entry, stop, stopped);
      if (reply) {
        // The worker runs its tools from the disk, where they may have changed meanwhile.
        if (!nursery_.hasItsFiles(*process_)) {
          const auto toolchain = nursery_.toolchain(Nursery::Freshness::kNow);
          if (!toolchain.ok()) return toolchain.status();
          continue;
        }
        metrics_.countJob(entry.task.tenant.space, reply->result());
        if (reply->retire()) discard(Restart::kBackendError);
        return *std::move(reply);
      }
      if (!room_.ok()) {
        discard(Restart::kMemory);
        return room_.status();
      }
      if (stopped != Stop::kNone) {
        const std::string place = process_->breadcrumb()->describe();
        discard(restartAfter(stopped));
        return afterStop(stopped, place);
      }

      const WorkerProcess::Death death = process_->reap();
      const std::string place = process_->breadcrumb()->describe();
      logWarning("worker died",
                 {{"worker", int64_t{index_}},
                  {"cause", std::string_view(death.cause).substr(0, death.cause.find(';'))}});
      discard(death.killed ? Restart::kKilled : Restart::kCrash);
      if (death.killed && !std::exchange(killed_before, true)) continue;
      return failure(v1::OUTCOME_CRASH, absl::StrCat(death.killed ? "the worker was killed twice "
                                                                  : "the compiler crashed ",
                                                     place, " (", death.cause, ")"));
    }
    return absl::AbortedError("the toolchain changed");
  }

  std::optional<worker::JobResult> run(JobQueue::Entry& entry, const std::stop_token& stop,
                                       Stop& stopped) {
    queue_.attach(entry, process_->breadcrumb());
    const auto wall_start = std::chrono::system_clock::now();
    const Clock::time_point start = Clock::now();
    auto reply = process_->run(
        entry.task,
        [&] {
          stopped = reasonToStop(entry, stop, start, process_->residentBytes());
          return stopped == Stop::kNone;
        },
        [&](size_t bytes) { return makeRoom(entry.task, bytes); });
    if (reply && entry.task.trace) {
      v1::JobTrace& trace = *reply->mutable_result()->add_jobs();
      trace.set_name(reply->has_continuation() ? reply->continuation().name() : entry.task.name);
      trace.set_worker(index_);
      trace.set_start_unix_micros(
          std::chrono::duration_cast<std::chrono::microseconds>(wall_start.time_since_epoch())
              .count());
      trace.set_seconds(reply->result().seconds());
      *trace.mutable_passes() = reply->result().passes();
    }
    return reply;
  }

  // A tool is a process of its own, so the worker's is left as it is.
  std::optional<absl::StatusOr<worker::JobResult>> executeTool(JobQueue::Entry& entry,
                                                               const std::stop_token& stop) {
    const Clock::time_point start = Clock::now();
    Stop stopped = Stop::kNone;
    absl::StatusOr<v1::Result> result = runTool(
        *entry.task.tool, settings_,
        [&](uint64_t resident) {
          stopped = reasonToStop(entry, stop, start, resident);
          return stopped == Stop::kNone;
        },
        [&](size_t bytes) { return makeRoom(entry.task, bytes); });
    if (!room_.ok()) return room_.status();
    if (stopped != Stop::kNone) return afterStop(stopped, "in " + entry.task.name);
    if (!result.ok()) return result.status();
    metrics_.countJob(entry.task.tenant.space, *result);
    // The next step reads what the tool said of its failure.
    if (entry.task.isStep() && !result->output().empty()) result->set_outcome(v1::OUTCOME_OK);
    worker::JobResult reply;
    *reply.mutable_result() = *std::move(result);
    return reply;
  }

  Stop reasonToStop(JobQueue::Entry& entry, const std::stop_token& stop, Clock::time_point start,
                    uint64_t resident) {
    if (entry.cancelled || stop.stop_requested()) return Stop::kCancelled;
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    if (elapsed.count() > settings_.limits.job_seconds()) return Stop::kTime;
    if (resident > settings_.limits.job_memory_bytes()) return Stop::kMemory;
    if (!queue_.admitMemory(entry, resident)) return Stop::kPressure;
    trimIdleWorkers();
    return Stop::kNone;
  }

  // They have what the running jobs leave of the budget.
  void trimIdleWorkers() {
    constexpr uint64_t kEnough = 32;
    idle_.keepAtMost(
        std::min(queue_.freeMemory() / kRestingWorkerBytes, kEnough + settings_.workers));
  }

  std::optional<absl::StatusOr<worker::JobResult>> afterStop(Stop stopped,
                                                             const std::string& place) {
    if (stopped == Stop::kTime) {
      return failure(v1::OUTCOME_TIMEOUT,
                     absl::StrCat("timed out ", place, ": the daemon's limit for a job is ",
                                  settings_.limits.job_seconds(), " s (--max-job-seconds)"));
    }
    if (stopped != Stop::kMemory) return std::nullopt;
    return failure(
        v1::OUTCOME_LIMIT,
        absl::StrCat("out of memory ", place, ": the daemon's limit for a job is ",
                     formatBytes(settings_.limits.job_memory_bytes()), " (--max-job-memory)"));
  }

  const unsigned index_;
  const Settings& settings_;
  JobQueue& queue_;
  Nursery& nursery_;
  IdleWorkers& idle_;
  Courier& patient_courier_;
  Metrics& metrics_;
  std::unique_ptr<WorkerProcess> process_;
  // Whom it has served, if anyone.
  std::optional<std::string> space_;
  // For the running job's reply.
  absl::StatusOr<Charge> room_ = Charge();
  Courier courier_;
};

}  // namespace

WorkerPool::WorkerPool(const Settings& settings, JobQueue& queue, Nursery& nursery,
                       Metrics& metrics)
    : idle_(settings.workers) {
  metrics.workers.Set(settings.workers);
  for (unsigned index = 0; index < settings.workers; ++index) {
    threads_.emplace_back([&, index](const std::stop_token& stop) {
      Worker(index, settings, queue, nursery, idle_, patient_courier_, metrics).serve(stop);
    });
  }
}

}  // namespace passmill::server
