// Makes fewer nests of a function's, so that fewer values pass through global memory.
#pragma once

#include "compiler/mlir/arrays/nest.h"

namespace passmill::compiler::portable::arrays {

// Different arguments must not overlap. Afterwards they and the pinned buffers hold what they did,
// but a temporary may be gone, or have become several. Returns whether any nest changed.
bool fuseNests(Graph& graph, std::vector<Step>& steps);

}  // namespace passmill::compiler::portable::arrays
