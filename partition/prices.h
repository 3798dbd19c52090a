// What compiling costs, in microseconds of CPU. These are constants, since the parts follow from
// them, and only their ratios matter. `scripts/bench overhead` shows how well they fit.
#pragma once

#include <cstdint>

namespace passmill::partition {

struct Prices {
  // For each part, whatever is in it.
  uint64_t start;
  // For writing 1,000 instructions into a part and reading them again, if the whole module is
  // spared that.
  uint64_t transfer;
  // In the back end and the assembler: for each function that gets there, and each of its
  // instructions.
  uint64_t function;
  uint64_t instruction;
  // What splitting may add to the module's estimated work, in percent. The aim is that it adds at
  // most a tenth to the real work.
  uint64_t allowance;
  // The same, if it gives each of many kernels a part, which is then a hit beside any other
  // kernels.
  uint64_t allowance_for_all_cuts = allowance;
};

// Where a part is a job of the daemon.
extern const Prices kAmdJobs;
extern const Prices kNvidiaJobs;
// Where it is a run of the user's Clang.
extern const Prices kAmdClang;
extern const Prices kNvidiaClang;

}  // namespace passmill::partition
