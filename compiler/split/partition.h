#pragma once

#include <llvm/ADT/MapVector.h>

#include <cstdint>
#include <vector>

#include "compiler/targets/target.h"

namespace passmill::compiler {

// How a part holds a global.
enum class Share : uint8_t {
  // A declaration, or a copy that no other part sees.
  kCopy,
  // A copy of a constant. The joined binary has one of them for all parts.
  kMergedCopy,
  // Defined here, and in no other part.
  kOwned,
  // The same, and other parts may import it.
  kExported,
  kImported,
};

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
std::vector<Part> partition(const llvm::Module& module, const Target& target, bool standalone);

}  // namespace passmill::compiler
