#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler {

// Makes every name of a kernel one that the host can look up. A loader finds a kernel by its
// descriptor or its entry, which an alias does not have, and skips symbols that are hidden or
// local.
void exportKernels(llvm::Module& module, const KernelAbi& abi);

}  // namespace passmill::compiler
