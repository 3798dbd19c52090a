#pragma once

#include <optional>

#include "partition/graph.h"

namespace passmill::partition {

enum class Purpose : uint8_t {
  // Parts for the built-in compiler, which are joined into one binary.
  kJoined,
  // Each part is a whole binary. It imports nothing, what no kernel reaches is left out, and the
  // module is divided whether that pays or not.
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
  // The sums over the members.
  uint64_t cost = 0;
  uint64_t work = 0;
};

// Divides a module by kernel. Returns nothing if it does not divide, or if that would not pay. A
// part that others import from comes first.
std::vector<Part> planParts(const Graph& graph, Purpose purpose);

}  // namespace passmill::partition
