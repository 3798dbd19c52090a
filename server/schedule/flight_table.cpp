#include "server/schedule/flight_table.h"

namespace passmill::server {

Claim FlightTable::join(const storage::Digest& key, unsigned depth, uint64_t epoch) {
  const std::scoped_lock lock(mutex_);
  Listing& listing = flights_[{key, depth}];
  if (std::shared_ptr<Flight> flight = listing.epoch < epoch ? nullptr : listing.flight.lock()) {
    return {.flight = std::move(flight), .source = Source::kMerged};
  }
  std::shared_ptr<Flight> flight(new Flight(key, queue_), [this, depth](Flight* unclaimed) {
    remove(*unclaimed, depth);
    delete unclaimed;
  });
  listing = {.address = flight.get(), .flight = flight, .epoch = epoch};
  return {.flight = std::move(flight), .source = Source::kCompiled};
}

void FlightTable::remove(const Flight& flight, unsigned depth) {
  const std::scoped_lock lock(mutex_);
  const auto found = flights_.find({flight.key(), depth});
  // Another flight may have taken its place.
  if (found != flights_.end() && found->second.address == &flight) flights_.erase(found);
}

}  // namespace passmill::server
