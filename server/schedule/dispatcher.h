#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>
#include <span>

#include "server/schedule/flight.h"
#include "server/schedule/result_cache.h"
#include "server/schedule/verifier.h"

namespace passmill::server {

// Gets the result of a task: from the cache, from a flight that is making it, or from a worker.
//
// A worker may answer with parts instead. Those are submitted like any task, and then the job that
// links them. No thread waits meanwhile: whoever finishes the last part submits the link.
class Dispatcher {
 public:
  // `verify_share` is that of --verify-cache.
  Dispatcher(Cache& cache, double verify_share, JobQueue& queue, Metrics& metrics)
      : cache_(cache), verifier_(verify_share, cache, metrics), queue_(queue), metrics_(metrics) {}

  Claim submit(Task task);
  // The same, but a hit may be chosen for verification. The claim then finishes only with the
  // recompile, and must be settled.
  Claim submitAndVerify(Task task);
  // Points such a claim back at its hit, unless the recompile refutes that. Whether it did.
  bool settle(Claim& claim, const Flight::Value& recompile);

 private:
  struct Split;

  // The flight for the key, and whether it is new.
  std::pair<std::shared_ptr<Flight>, bool> board(const storage::Digest& key);
  void run(const std::shared_ptr<Flight>& flight, Task task);
  // The finished dependencies, with each hit that was being verified kept or replaced.
  std::vector<Claim> verifiedDependencies(Flight& flight);
  void submitParts(const std::shared_ptr<Split>& split, worker::JobResult reply);
  void afterParts(const std::shared_ptr<Split>& split);
  void afterLink(Split& split);
  void land(Flight& flight, bool keep, Flight::Value value, std::span<const Claim> sources = {});

  Cache& cache_;
  Verifier verifier_;
  JobQueue& queue_;
  Metrics& metrics_;
  std::mutex mutex_;
  absl::flat_hash_map<storage::Digest, std::weak_ptr<Flight>> flights_;
};

}  // namespace passmill::server
