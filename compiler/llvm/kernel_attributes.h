// What LLVM IR says of a kernel in the same way for several vendors.
#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler {

// The "target-cpu" of the first function that has one, looking at kernels first.
llvm::StringRef namedCpu(const llvm::Module& module);

// OpenCL's !reqd_work_group_size.
BlockShape requiredWorkGroupSize(const llvm::Function& kernel);
void requireWorkGroupSize(llvm::Function& kernel, llvm::ArrayRef<unsigned> block);

}  // namespace passmill::compiler
