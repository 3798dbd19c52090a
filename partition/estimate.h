// Guesses what the optimizer will make of a module's functions, and what compiling them will cost.
#pragma once

#include "partition/graph.h"
#include "partition/prices.h"
#include "partition/tally.h"

namespace passmill::partition {

// What the instructions of a function amount to.
struct Code {
  enum class Inlining : uint8_t { kAllowed, kAlways, kNever };
  struct Loop {
    // The index of the loop around it, which is lower than its own.
    size_t outer = 0;
    // 0 if they are not known.
    uint64_t trips = 0;
    // A pragma asks to unroll it.
    bool asked = false;
    // Its counter may not start where `trips` assumes.
    bool doubtful = false;
    // Without its inner loops and its callees.
    Tally own = {};
    // The same, without what is under a condition that the optimizer may decide.
    Tally sure = {};
  };
  struct Call {
    Id callee;
    // The index of the innermost loop around it.
    size_t loop = 0;
    // It is under a condition that the optimizer may decide.
    bool doubtful = false;
    // Its block ends in a trap, or in a call that does not return.
    bool doomed = false;
    // It is seldom reached.
    bool unlikely = false;
    // It has arguments, and all are constants.
    bool constant = false;
  };

  // It has a body, which outlasts the optimizer's first removal of dead code.
  bool live = false;
  // Its callers, as the optimizer knows, are all in the module.
  bool closed = false;
  // Little of it will be inlined at any call.
  bool cold = false;
  Inlining inlining = Inlining::kAllowed;
  uint64_t instructions = 0;
  // The first stands for the function's body.
  std::vector<Loop> loops = {{.trips = 1}};
  std::vector<Call> calls;
};

struct Estimate {
  // For each function, a guess at its instructions once its callees are inlined.
  std::vector<uint64_t> sizes;
  // The live functions.
  std::vector<Id> callees_first;
};

// Sets `out_of_line`, `work`, `bytes` and `doubtful_bytes` of the live functions. `codes` has an
// entry for each node. A function with several calls counts as out of line if it is larger than
// `max_inlined`.
Estimate estimateFunctions(Graph& graph, std::span<const Code> codes, const Prices& prices,
                           uint64_t max_inlined);

}  // namespace passmill::partition
