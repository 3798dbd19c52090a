#pragma once

#include <vector>

#include "partition/ir_module.h"

namespace passmill::partition {

// What the instructions of a function amount to.
struct Body {
  struct Call {
    Id callee;
    // From their opening parenthesis to the end of the line.
    std::string_view arguments;
    // How many copies of the call unrolling will make.
    uint64_t copies = 1;
    // Its block ends in a trap, or in a call that does not return.
    bool doomed = false;
  };

  uint64_t instructions = 0;
  // A guess at how many the optimizer makes of them, without those of the callees.
  uint64_t optimized = 0;
  std::vector<Call> calls;
  // The functions and variables whose address it takes, other than to put it where nothing reads
  // it.
  std::vector<Id> addressed;
  bool calls_indirectly = false;
  // With LLVM's escapes.
  std::vector<std::string_view> assembly;
};

Body readBody(const IrModule& module, const Entity& function);

}  // namespace passmill::partition
