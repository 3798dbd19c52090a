// From a module to SPIR-V, by LLVM's back end.
#pragma once

#include "compiler/targets/backend.h"

namespace passmill::compiler::khronos {

// The back-end option that lists the extensions which the output may use.
inline constexpr llvm::StringLiteral kExtensionsOption = "spirv-ext";

// See Backend::adopt.
llvm::Expected<std::unique_ptr<CodeGenerator>> adoptModule(llvm::Module& module,
                                                           const Target& target,
                                                           const JobContext& job);

}  // namespace passmill::compiler::khronos
