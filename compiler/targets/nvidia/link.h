// From the PTX of a module, or of its parts, to one cubin.
#pragma once

#include "compiler/targets/backend.h"
#include "compiler/targets/nvidia/ptxas.h"

namespace passmill::compiler::nvidia {

// See Backend::link.
llvm::Expected<Binary> linkPtx(llvm::ArrayRef<llvm::StringRef> objects, const Target& target,
                               Ptxas& ptxas, const JobContext& job);

}  // namespace passmill::compiler::nvidia
