#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/schedule/flight_table.h"
#include "server/schedule/result_cache.h"
#include "server/schedule/verifier.h"

namespace passmill::server {

// Gets the result of a task: from the cache, from a flight that is making it, or from a worker.
// What a worker makes is stored. It must outlive all claims.
class Dispatcher {
 public:
  // `verify_share` is that of --verify-cache.
  Dispatcher(Cache& cache, double verify_share, JobQueue& queue, Metrics& metrics)
      : cache_(cache),
        verifier_(verify_share, cache, metrics),
        queue_(queue),
        metrics_(metrics),
        flights_(queue) {}

  // A claim for each task, which must all have one account. They are looked up in one batch, and
  // the misses are queued in order. A hit may be chosen for verification. Its claim finishes with
  // the recompile, and must be settled.
  std::vector<Claim> submit(std::vector<Task> tasks);
  Claim submit(Task task);
  // Points such a claim back at its hit, unless the recompile refutes that. Whether it did.
  bool settle(Claim& claim, const Flight::Value& recompile);

 private:
  struct Submission;
  struct Continuation;

  void lookUp(std::span<Submission> batch, bool (*wanted)(const Submission&));
  Claim claimFor(Submission& submission);
  Claim exclusiveClaim(const storage::Digest& key);
  void serveHit(Submission& submission, Cache::Hit hit);
  void run(const std::shared_ptr<Flight>& flight, Task task);
  void receive(Flight& flight, const Origin& origin, absl::StatusOr<worker::JobResult> reply,
               Charge charge);
  void startSteps(Flight& flight, const std::shared_ptr<Continuation>& continuation);
  void readMailbox(Flight& flight, const std::shared_ptr<Continuation>& continuation);
  void storeAndFinish(Flight& flight, const Origin& origin, Flight::Value value);

  Cache& cache_;
  Verifier verifier_;
  JobQueue& queue_;
  Metrics& metrics_;
  FlightTable flights_;
};

}  // namespace passmill::server
