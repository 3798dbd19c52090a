// From the PTX of a module, of its parts or of the user, to one cubin.
#pragma once

#include "compiler/targets/backend.h"
#include "compiler/targets/nvidia/ptxas.h"

namespace passmill::compiler::nvidia {

// See Backend::link. Several objects are joined as text, since a cubin is one run of ptxas.
llvm::Expected<Binary> linkPtx(llvm::ArrayRef<llvm::StringRef> objects, const Target& target,
                               Ptxas& ptxas, const JobContext& job);

// See Backend::readAssembly.
llvm::Expected<Assembly> readPtxInput(llvm::StringRef input);
// See Backend::assemble. ptxas gets no flag that the request lacks, since a cubin records them.
llvm::Expected<Binary> assemblePtxInput(llvm::StringRef ptx, const Target& target, Ptxas& ptxas,
                                        const JobContext& job);

// See Backend::finish.
llvm::Expected<Binary> finishPtxasCall(const worker::Unfinished& before,
                                       const v1::ToolOutput& written, const Target& target,
                                       const JobContext& job);

}  // namespace passmill::compiler::nvidia
