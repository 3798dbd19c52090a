#pragma once

#include "partition/graph.h"
#include "partition/prices.h"

namespace passmill::partition {

// Definitions that must be in one part.
using Group = std::vector<Id>;

struct Groups {
  std::vector<Group> with_kernels;
  Group rest;
};

struct Terms {
  Prices prices;
  // The starts that any split costs, beside one for each cut.
  uint64_t starts;
  // A set of kernels is not divided if the module has this many times its work.
  uint64_t least_share = UINT64_MAX;
};

// Merges the groups with kernels until the parts take little more time and space than the whole
// module. If no cut is that cheap, it returns fewer than two.
std::vector<Group> pack(const Graph& graph, const Groups& groups, const Terms& terms);

}  // namespace passmill::partition
