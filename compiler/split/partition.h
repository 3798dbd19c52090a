#pragma once

#include <llvm/ADT/DenseSet.h>

#include <cstdint>
#include <vector>

#include "compiler/targets/backend.h"

namespace passmill::compiler {

struct Part {
  // Every global that the part mentions, in an order that depends on the part's content alone.
  std::vector<const llvm::GlobalValue*> members;
  // The members that are defined here and in no other part.
  llvm::DenseSet<const llvm::GlobalValue*> owned;
  // The members that another part owns.
  llvm::DenseSet<const llvm::GlobalValue*> imported;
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
std::vector<Part> partition(const llvm::Module& module, const Backend& backend, bool standalone);

}  // namespace passmill::compiler
