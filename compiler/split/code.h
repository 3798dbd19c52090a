#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "partition/estimate.h"

namespace llvm {
class Function;
}

namespace passmill::compiler {

// Sums up a function's body for the estimate. Without `optimizes`, nothing is unrolled, and only
// what must be is inlined.
partition::Code readCode(const llvm::Function& function, bool optimizes,
                         llvm::function_ref<partition::Id(const llvm::Function&)> id_of);

}  // namespace passmill::compiler
