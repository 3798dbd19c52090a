#pragma once

#include <vector>

#include "partition/estimate.h"
#include "partition/ir_module.h"

namespace passmill::partition {

// What the instructions of a function show.
struct Body {
  Code code;
  // For each of its calls, from their opening parenthesis to the end of the line.
  std::vector<std::string_view> arguments;
  // The functions and variables whose address it takes, other than to put it where nothing reads
  // it.
  std::vector<Id> addressed;
  bool calls_indirectly = false;
  // With LLVM's escapes.
  std::vector<std::string_view> assembly;
};

Body readBody(const IrModule& module, const Entity& function);

}  // namespace passmill::partition
