// From a module to an object for AMD's linker.
#pragma once

#include "compiler/targets/amd/rocm_libraries.h"
#include "compiler/targets/backend.h"

namespace passmill::compiler::amd {

// passmill applies this back-end option itself.
inline constexpr llvm::StringLiteral kInternalizeOption = "amdgpu-internalize-symbols";

// See Backend::adopt.
llvm::Expected<std::unique_ptr<CodeGenerator>> adoptModule(llvm::Module& module, Scope scope,
                                                           const Target& target,
                                                           RocmLibraries& libraries,
                                                           const JobContext& job);

}  // namespace passmill::compiler::amd
