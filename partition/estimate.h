// Guesses what the optimizer will make of a module's functions, and what compiling them will cost.
#pragma once

#include "partition/graph.h"
#include "partition/prices.h"
#include "partition/tally.h"

namespace passmill::partition {

// What the instructions of a function amount to.
struct Code {
  enum class Inlining : uint8_t { kAllowed, kAlways, kNever };
  struct Call {
    Id callee;
    // How many copies of the call unrolling will make.
    uint64_t copies = 1;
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
  // Without the callees.
  Tally own;
  std::vector<Call> calls;
};

struct Estimate {
  // For each function, a guess at its instructions once its callees are inlined.
  std::vector<uint64_t> sizes;
  // The live functions.
  std::vector<Id> callees_first;
};

// Sets `out_of_line`, `work` and `bytes` of the live functions. `codes` has an entry for each node.
// A function with several calls counts as out of line if it is larger than `max_inlined`.
Estimate estimateFunctions(Graph& graph, std::span<const Code> codes, const Prices& prices,
                           uint64_t max_inlined);

}  // namespace passmill::partition
