// Reads what ptxas prints.
#pragma once

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/targets/nvidia/chip.h"

namespace passmill::compiler::nvidia {

// The resources that -v prints for each kernel.
KernelFacts readResources(llvm::StringRef log, const Chip& chip);

// Reports the errors and warnings. If the PTX is the job's input, they are at its lines. Otherwise
// the user has not seen it, and each names the function and quotes the line.
void reportProblems(llvm::StringRef log, llvm::StringRef ptx, bool is_input,
                    Diagnostics& diagnostics);

}  // namespace passmill::compiler::nvidia
