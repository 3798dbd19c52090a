// The LLVM passes that a request may name.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

namespace passmill::v1 {
class DescribeResponse;
}

namespace passmill::compiler {

void describeLlvmPasses(v1::DescribeResponse& description);

// Fails if a pipeline in opt's syntax names, at any depth, a pass that is not on the list.
llvm::Error checkLlvmPipeline(llvm::StringRef pipeline);

}  // namespace passmill::compiler
