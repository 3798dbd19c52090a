#pragma once

#include "partition/graph.h"

namespace passmill::partition {

// Definitions that must be in one part.
using Group = std::vector<Id>;

// Merges groups until each is worth a process of its own. The first of `groups` has no kernel. What
// of it no kernel reaches goes into the first of the result.
std::vector<Group> pack(const Graph& graph, std::span<const Group> groups);

}  // namespace passmill::partition
