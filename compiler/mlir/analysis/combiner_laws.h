// Evidence that the order of a reduction matters. A combiner is folded on a few numbers, so a law
// that it breaks on those is found, and nothing is proved of one that it keeps.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// From the least harmful to the most.
enum class BrokenLaw : uint8_t { kNone, kCommutative, kAssociative };

// Of the function of `a` and `b` that `body` yields.
BrokenLaw lawBrokenBy(Block& body, Value a, Value b);

// The worst of the loop's combiners.
BrokenLaw lawBrokenBy(scf::ParallelOp loop);

}  // namespace passmill::compiler::portable
