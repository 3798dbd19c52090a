#pragma once

#include <llvm/ADT/MapVector.h>

#include <cstdint>
#include <vector>

#include "compiler/targets/target.h"
#include "partition/plan.h"

namespace passmill::compiler {

using partition::Share;

struct Part {
  // Every global that the part mentions, in an order that depends on the part's content alone.
  llvm::MapVector<const llvm::GlobalValue*, Share> members;
  // Null for the part that holds what belongs to no kernel.
  const llvm::Function* first_kernel = nullptr;
  // In instructions, roughly.
  uint64_t cost = 0;
  // The same, after unrolling.
  uint64_t likely_work = 0;
};

// Divides a module by kernel. Returns nothing if it cannot be done safely, or would not pay. A part
// that others import from comes first.
//
// With `standalone`, each part is a whole binary: it imports nothing, what no kernel reaches is
// left out, and the module is divided whether that pays or not.
std::vector<Part> divide(const llvm::Module& module, const Target& target, bool standalone);

}  // namespace passmill::compiler
