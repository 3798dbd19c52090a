#pragma once

#include <optional>

#include "partition/graph.h"
#include "partition/ir_module.h"
#include "partition/prices.h"
#include "partition/stand_in.h"

namespace passmill::partition {

// A module's graph, with a node for each of its globals, and what its parts need besides.
struct IrGraph {
  // Nothing if the module's parts could not give exactly what the whole gives.
  static std::optional<IrGraph> of(const IrModule& module);

  Graph graph;
  // For each node:
  struct Extra {
    // The name of the list that pins it.
    std::vector<std::string_view> pinned_by;
    // The entries of !nvvm.annotations about it.
    std::vector<Id> annotations;
    // One for each of its calls, if it outlasts the optimizer's first removal of dead code.
    std::vector<Id> callees;
    // Where it is among those.
    std::vector<CallSite> calls;
    // A function whose callers, as the optimizer knows, are all in the module.
    bool closed = false;
    // A guess at a function's size with its callees inlined.
    uint64_t size = 0;

    // Whether it is an internal function that the inliner may leave alone at some call.
    [[nodiscard]] bool mayStay() const {
      // The inliner takes a smaller function at any call, even an unlikely one. Without a stand-in,
      // the part does not change when another kernel begins to call it.
      constexpr uint64_t kLeastStayingSize = 40;
      return closed && size >= kLeastStayingSize;
    }
  };
  std::vector<Extra> extras;
};

const Prices& pricesFor(const IrModule& module);

inline constexpr std::string_view kAnnotations = "nvvm.annotations";

// The global that a node of metadata mentions.
std::optional<Id> subjectOf(const Entity& metadata);

}  // namespace passmill::partition
