#pragma once

#include <string>

#include "partition/ir_graph.h"
#include "partition/plan.h"

namespace passmill::partition {

// A part as IR text that depends on its content alone.
std::string writePart(const IrModule& module, const IrGraph& facts, const Part& part);

}  // namespace passmill::partition
