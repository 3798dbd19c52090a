#include "partition/prices.h"

namespace passmill::partition {

// With many heavy kernels, the estimate of what their parts add is about twice the truth.
const Prices kAmdJobs = {.start = 4200,
                         .transfer = 1500,
                         .function = 400,
                         .instruction = 33,
                         .allowance = 7,
                         .allowance_for_all_cuts = 16};
// ptxas assembles joined parts in threads, which takes some of the tenth.
const Prices kNvidiaJobs = {.start = 2800,
                            .transfer = 1500,
                            .function = 500,
                            .instruction = 23,
                            .allowance = 6,
                            .allowance_for_all_cuts = 16};
const Prices kAmdClang = {
    .start = 35'000, .transfer = 0, .function = 400, .instruction = 33, .allowance = 8};
// A part takes two starts of Clang.
const Prices kNvidiaClang = {
    .start = 55'000, .transfer = 0, .function = 500, .instruction = 23, .allowance = 8};

}  // namespace passmill::partition
