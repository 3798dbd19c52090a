#pragma once

#include <optional>

#include "partition/graph.h"
#include "partition/prices.h"

namespace passmill::partition {

enum class Purpose : uint8_t {
  // Parts for the built-in compiler, which are joined into one binary.
  kJoined,
  // Each part is a whole binary. It imports nothing, and what no kernel reaches is left out.
  kStandalone,
  // Parts for a process of Clang each, which must together give what it makes of the whole module.
  kExact,
};

// How a part holds a function or a variable.
enum class Share : uint8_t {
  // A declaration, or a copy that no other part sees.
  kCopy,
  // A copy of a variable. The joined binary has one of them for all parts.
  kMergedCopy,
  // Defined here, and in no other part.
  kOwned,
  // The same, and other parts may import it.
  kExported,
  kImported,
};

struct Part {
  struct Member {
    Id id;
    Share share;
  };
  // All that the part mentions, in an order that depends on the part's content alone.
  std::vector<Member> members;
  // Nothing for the part that holds what belongs to no kernel.
  std::optional<Id> first_kernel;
  // The sum over the members.
  uint64_t work = 0;
};

// Divides a module by kernel, into as many parts as pay at these prices. Without prices, there are
// as many as there can be. Returns nothing if that is only one. A part that others import from
// comes first.
std::vector<Part> planParts(const Graph& graph, Purpose purpose, const Prices* prices);

}  // namespace passmill::partition
