#pragma once

#include "compiler/mlir/rewrites/threads/lane_exchanges.h"

namespace passmill::compiler::portable {

// Upstream's lowering gets the mode "up" wrong.
extern const LaneInstructions kNvidiaLaneInstructions;

}  // namespace passmill::compiler::portable
