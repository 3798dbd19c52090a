// Optimized IR that LLVM's SPIR-V back end would crash on, or turn into an invalid module.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace passmill::compiler::khronos {

// The back end looks the type of printf's format up in the wrong function, and gives up unless it
// may use this extension. So it may, and the validator sees the module without it.
constexpr llvm::StringLiteral kPrintfExtension = "SPV_EXT_relaxed_printf_string_address_space";

bool isPrintf(const llvm::Function& function);

// Those that are not math: the rounding mode, prefetches and masks of pointers.
void lowerMissingIntrinsics(llvm::Module& module);

// Makes compare-and-swap loops of the atomic updates that SPIR-V has no instruction for. They may
// need math that has yet to be lowered.
void expandMissingAtomics(llvm::Module& module);

void prepareForOpenCl(llvm::Module& module);
void prepareForVulkan(llvm::Module& module);

// For what the back end made of a prepared module.
std::string finishForOpenCl(llvm::StringRef binary);
std::string finishForVulkan(llvm::StringRef binary);

// Whether it needs cl_khr_int64_base_atomics, which the validator's rules for OpenCL forbid.
bool hasWideAtomics(llvm::StringRef binary);

// For the validator, which knows only OpenCL's core. In place of the arithmetic on halves that
// cl_khr_fp16 adds, this copy asks for their storage.
std::string withoutHalfArithmetic(llvm::StringRef binary);

}  // namespace passmill::compiler::khronos
