// A flight is one job's result in the making, and a claim is someone's interest in it.
// dispatcher.cpp shows how they are used.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "server/schedule/job_queue.h"
#include "server/schedule/product.h"

namespace passmill::server {

class Flight;

// When the last claim on an unfinished flight goes, its work is cancelled. So each waiter keeps its
// own deadline, and the work runs until the latest.
struct Claim {
  std::shared_ptr<Flight> flight;
  Source source = Source::kCompiled;
  // Nobody else can have a claim on this flight.
  bool exclusive = false;
  // A hit that is being verified, which `source` is about. `flight` is then its recompile.
  std::shared_ptr<Flight> unverified = {};

  // That of the finished flight's value, as it holds for this claim's request.
  [[nodiscard]] absl::Status status() const;
};

// Lives for as long as anyone has a claim on it. Any thread may call it.
class Flight : public std::enable_shared_from_this<Flight> {
 public:
  // A job that fails has a product too: a status means that the job could not be run, or that the
  // ledger had no room for its result.
  using Value = absl::StatusOr<Product>;

  struct Progress {
    unsigned done = 0;
    unsigned total = 0;

    Progress& operator+=(const Progress& other) {
      done += other.done;
      total += other.total;
      return *this;
    }
  };

  Flight(const storage::Digest& key, JobQueue& queue) : key_(key), queue_(queue) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight();

  [[nodiscard]] const storage::Digest& key() const { return key_; }

  // Whether it has finished by then.
  bool waitUntil(std::chrono::steady_clock::time_point deadline);
  // Once it has finished. Only an exclusive claim may change it.
  [[nodiscard]] Value& value() { return value_; }

  // What some worker is doing for it. Empty if none is.
  std::string activity();
  // Of its own job, and of the steps that have started.
  Progress progress();

  // From now on its jobs are interactive.
  void promote();

  // For whoever makes the result.

  void runAs(std::shared_ptr<JobQueue::Entry> job);
  // Holds the claim on a step until this flight has finished. When the step has finished, which
  // may be at once, calls `then` with this flight and the claim, unless this flight is gone.
  void dependOn(Claim step, std::function<void(Flight&, Claim)> then);
  void finish(Value value);

 private:
  void whenFinished(std::function<void()> callback);
  Claim claimOnStep(size_t index);

  const storage::Digest key_;
  JobQueue& queue_;

  // Taken before a step's, and before the queue's.
  std::mutex mutex_;
  std::condition_variable finished_changed_;
  bool finished_ = false;
  bool promoted_ = false;
  Value value_;
  std::vector<std::function<void()>> callbacks_;
  std::shared_ptr<JobQueue::Entry> job_;
  std::vector<Claim> steps_;
  // Of the steps that it held when it finished.
  unsigned past_steps_ = 0;
};

}  // namespace passmill::server
