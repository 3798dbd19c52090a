#include "partition/prices.h"

namespace passmill::partition {

const Prices kAmdJobs = {.start = 4200, .transfer = 1500, .function = 400, .instruction = 33};
const Prices kNvidiaJobs = {.start = 2800, .transfer = 1500, .function = 500, .instruction = 23};
const Prices kAmdClang = {.start = 35'000, .transfer = 0, .function = 400, .instruction = 33};
// A part takes two starts of Clang.
const Prices kNvidiaClang = {.start = 55'000, .transfer = 0, .function = 500, .instruction = 23};

}  // namespace passmill::partition
