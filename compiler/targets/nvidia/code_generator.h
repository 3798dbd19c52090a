// From a module to PTX.
#pragma once

#include "compiler/targets/backend.h"
#include "compiler/targets/nvidia/cuda_tools.h"

namespace passmill::compiler::nvidia {

// See Backend::adopt.
llvm::Expected<std::unique_ptr<CodeGenerator>> adoptModule(llvm::Module& module, Scope scope,
                                                           const Target& target, CudaTools& tools,
                                                           const JobContext& job);

}  // namespace passmill::compiler::nvidia
