#pragma once

#include <string>

#include "partition/ir_graph.h"
#include "partition/plan.h"

namespace passmill::partition {

// A part as IR text that depends on its content alone.
std::string writePart(const IrModule& module, const IrGraph& facts, const Part& part);

// The same for a module that stays whole. Its globals keep their names and their order.
std::string writeWhole(const IrModule& module);

}  // namespace passmill::partition
