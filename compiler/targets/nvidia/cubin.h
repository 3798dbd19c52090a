// Reads what a cubin says of its kernels.
#pragma once

#include "compiler/llvm/kernel_table.h"
#include "compiler/targets/nvidia/chip.h"

namespace passmill::compiler::nvidia {

// Their resources, block sizes, and the places of their arguments. A cubin does not tell spills.
llvm::Expected<KernelFacts> readCubin(llvm::StringRef cubin, const Chip& chip);

}  // namespace passmill::compiler::nvidia
