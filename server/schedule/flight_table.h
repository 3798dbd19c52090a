#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>

#include "server/schedule/flight.h"

namespace passmill::server {

// Single-flight: the unfinished flights by key, so that all who want one result share one job.
//
// Only jobs of the same depth (see Origin) share a flight. A flight waits only for its steps, which
// are deeper, so flights cannot wait for each other in a circle, whatever workers answer.
//
// It must outlive its flights.
class FlightTable {
 public:
  explicit FlightTable(JobQueue& queue) : queue_(queue) {}

  // If the claim's source is not kMerged, the flight is new, and the caller must finish it.
  // Nobody joins one from an earlier Cache::epoch(), which may hold parts that are now removed.
  Claim join(const storage::Digest& key, unsigned depth, uint64_t epoch = 0);
  // The next to join gets a new flight. One that loses its last claim is removed by itself.
  void remove(const Flight& flight, unsigned depth);

 private:
  struct Listing {
    // It can be compared after the last claim has gone.
    const Flight* address = nullptr;
    std::weak_ptr<Flight> flight;
    uint64_t epoch = 0;
  };

  JobQueue& queue_;
  std::mutex mutex_;
  absl::flat_hash_map<std::pair<storage::Digest, unsigned>, Listing> flights_;
};

}  // namespace passmill::server
