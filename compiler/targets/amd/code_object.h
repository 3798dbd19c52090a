// AMD code objects: linking them, and reading their metadata.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

#include <string>

#include "compiler/llvm/kernel_table.h"

namespace llvm::msgpack {
class Document;
}

namespace passmill::compiler::amd {

// Links relocatable objects with lld, in this process. The code object has one metadata note,
// however many objects went in.
llvm::Expected<std::string> linkCodeObject(llvm::ArrayRef<llvm::StringRef> objects);

// The kernels that have metadata, a descriptor and code.
llvm::Expected<KernelFacts> readCodeObject(llvm::StringRef code_object);

KernelFacts kernelsInMetadata(llvm::msgpack::Document& metadata);

}  // namespace passmill::compiler::amd
