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
  // Adds code of which unrolling makes that many copies.
  void add(const Tally& block, uint64_t copies);
};

}  // namespace passmill::partition
