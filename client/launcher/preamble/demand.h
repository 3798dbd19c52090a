// Precompiling costs about as much as it saves in three compiles. So it waits for signs that more
// are to come: sightings of a prefix in earlier compiles, and the sources beside this one.
#pragma once

#include "client/launcher/preamble/target.h"

namespace passmill::launcher {

struct Demand {
  const Prefix* prefix = nullptr;
  // The latest earlier compile with it.
  cache::Sightings::Sighting latest;
  // A header that changed after this time is being edited, and not worth precompiling.
  int64_t stable_since_nanos = 0;
};

// The best of `candidates` to precompile now, if any. They are prefixes of the front end's source,
// the shortest first. With `extends`, a still shorter one is in use.
std::optional<Demand> demandFor(std::span<const Prefix* const> candidates, bool extends,
                                const Command& front_end, const cache::Sightings& sightings);

// Returns the name under which its IR may be kept.
std::string addSighting(const Command& front_end, std::span<const Prefix> prefixes, int64_t nanos,
                        cache::Sightings& sightings);
std::string nameOf(const cache::Sightings::Sighting& sighting);

// The compiles that had this prefix no longer count for it or for longer ones. With `served`, they
// count for none.
void forget(const Prefix& prefix, bool served, cache::Sightings& sightings);

}  // namespace passmill::launcher
