#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "server/schedule/job_queue.h"

namespace passmill::server {

class Flight;

// An interest in a result. When the last claim on an unfinished flight goes, its work is cancelled.
// So each waiter keeps its own deadline, and the work runs until the latest.
struct Claim {
  std::shared_ptr<Flight> flight;
  Source source = Source::kCompiled;
  // Nobody else can have a claim on this flight.
  bool exclusive = false;
  // If not empty, the flight's result lacks its passes, and this is a Result that has only those.
  std::string packed_passes = {};
  // A hit that is being verified, which `source` is about. `flight` is then its recompile.
  std::shared_ptr<Flight> unverified = {};

  [[nodiscard]] bool isHit() const {
    return source != Source::kCompiled && source != Source::kMerged;
  }
};

// The result for one key, while it is being made and for as long as anyone has a claim on it.
class Flight {
 public:
  using Value = absl::StatusOr<v1::Result>;

  struct Progress {
    unsigned done = 0;
    unsigned total = 0;
  };

  Flight(const storage::Digest& key, JobQueue& queue) : key_(key), queue_(queue) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight();

  [[nodiscard]] const storage::Digest& key() const { return key_; }

  // Whether it has finished by then.
  bool waitUntil(std::chrono::steady_clock::time_point deadline);
  // Calls `continuation` when it has finished, at once if it has.
  void then(std::function<void()> continuation);
  // Once it has finished. Only an exclusive claim may change it.
  [[nodiscard]] Value& value() { return value_; }

  // What some worker is doing for it. Empty if none is.
  std::string activity();
  Progress progress();

  // From now on its jobs are interactive.
  void promote();

  // For whoever makes the result.

  void runAs(std::shared_ptr<JobQueue::Entry> job);
  // Keeps other flights going for as long as this one is, in place of any that it had.
  void dependOn(std::vector<Claim> claims);
  std::vector<Claim> dependencies();
  void finish(Value value);

 private:
  const storage::Digest key_;
  JobQueue& queue_;

  std::mutex mutex_;
  std::condition_variable finished_changed_;
  bool finished_ = false;
  bool promoted_ = false;
  Value value_;
  std::vector<std::function<void()>> continuations_;
  std::shared_ptr<JobQueue::Entry> job_;
  std::vector<Claim> dependencies_;
};

}  // namespace passmill::server
