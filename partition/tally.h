#pragma once

#include <cstdint>
#include <string_view>

namespace passmill::partition {

// Guesses at what becomes of some instructions.
struct Tally {
  // What the optimizer leaves, as the inliner counts it.
  uint64_t optimized = 0;
  // What the back end makes of that.
  uint64_t lowered = 0;
  // Those of the latter that may well be arithmetic on a loop's counter.
  uint64_t indexing = 0;

  struct Operation {
    std::string_view opcode;
    // It works on 64 bits.
    bool wide = false;
    // It divides by a constant, or is a branch without a condition.
    bool constant = false;
  };

  void add(const Operation& operation);
  // Adds a block of which unrolling makes that many copies.
  void add(const Tally& block, uint64_t copies);
};

// The copies of its body that unrolling makes of a loop which counts from zero, and is itself
// copied `outer` times. `asked` is whether it has a pragma.
uint64_t unrolledCopies(uint64_t outer, uint64_t bound, uint64_t step, bool asked);

}  // namespace passmill::partition
