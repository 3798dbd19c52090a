#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <cstdint>
#include <vector>

#include "compiler/split/costs.h"
#include "partition/plan.h"

namespace passmill::compiler {

using partition::Share;

struct Part {
  // Every global that the part mentions, in an order that depends on the part's content alone.
  llvm::MapVector<const llvm::GlobalValue*, Share> members;
  // None in the part that holds what belongs to no kernel.
  llvm::SetVector<const llvm::Function*> kernels;
  uint64_t likely_work = 0;
};

enum class Division : uint8_t {
  // Into as many parts as pay.
  kByCost,
  // Into as many as there can be.
  kByKernel,
  // The same, and each is a whole binary: it imports nothing, and what no kernel reaches is left
  // out.
  kStandalone,
};

// Divides a module by kernel. Returns nothing if it cannot be done safely, or would not pay. A part
// that others import from comes first.
std::vector<Part> divide(const llvm::Module& module, const Compilation& compilation,
                         Division division);

}  // namespace passmill::compiler
