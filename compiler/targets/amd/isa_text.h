// Work on AMD's ISA as LLVM prints it.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

#include <string>

#include "compiler/llvm/kernel_table.h"

namespace passmill::compiler::amd {

// Joins the ISA of a module's parts into one text that assembles. The symbols that came from their
// IR must have distinct names, apart from copies of one constant.
llvm::Expected<std::string> joinIsa(llvm::ArrayRef<llvm::StringRef> parts);

// The kernels in the text's metadata.
llvm::Expected<KernelFacts> readIsaText(llvm::StringRef text);

}  // namespace passmill::compiler::amd
