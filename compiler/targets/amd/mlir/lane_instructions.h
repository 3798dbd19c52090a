#pragma once

#include "compiler/mlir/rewrites/threads/lane_exchanges.h"

namespace passmill::compiler::portable {

// Upstream's lowering takes a shuffle's width for a power of two.
extern const LaneInstructions kAmdLaneInstructions;

}  // namespace passmill::compiler::portable
