#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

#include <string>

namespace passmill::compiler {

// Sets the soft limit, within the hard one.
void setResourceLimit(int resource, uint64_t value);

// The stack that LLVM's recursion may use, and the size of the files that a job may write.
void limitResources(uint64_t output_bytes);

// Confines this process and its children for good. They can then read and run `programs` and the
// system's shared libraries, keep files in `scratch_folder`, and use memory files and the
// descriptors that they hold. They cannot touch any other file, the network or another process.
llvm::Error enterSandbox(llvm::ArrayRef<std::string> programs, const std::string& scratch_folder);

}  // namespace passmill::compiler
