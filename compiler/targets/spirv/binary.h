// SPIR-V modules, through SPIRV-Tools.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>
#include <spirv-tools/libspirv.h>

#include <string>

#include "compiler/llvm/kernel_table.h"

namespace passmill::compiler::khronos {

// Validates the module, checks that it imports no function or variable, and returns its entry
// points. A Vulkan entry point has the module's descriptors for arguments.
llvm::Expected<KernelFacts> validateSpirv(llvm::StringRef module, spv_target_env environment);

// The same entry points, of a module that need only be well formed.
KernelFacts kernelsOfSpirv(llvm::StringRef module);

// What a valid module declares.
v1::Requirements requirementsOfSpirv(llvm::StringRef module, bool vulkan);

// Restates a newer module as SPIR-V 1.3. If it uses anything newer, it will not validate.
std::string asSpirv13(llvm::StringRef module);

llvm::Expected<std::string> disassembleSpirv(llvm::StringRef module, spv_target_env environment);

}  // namespace passmill::compiler::khronos
