#pragma once

#include "partition/budget.h"
#include "partition/packing.h"

namespace passmill::partition {

inline constexpr size_t kMaxMergedPieces = 16;

// Merges any of a few pieces, two at a time, until the budget allows the cuts that are left.
std::vector<Group> mergeToFit(const Graph& graph, std::span<const Group> pieces,
                              const Budget& budget, uint64_t percent);

}  // namespace passmill::partition
