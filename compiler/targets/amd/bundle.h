#pragma once

#include "compiler/targets/vendor.h"

namespace passmill::compiler::amd {

// A Clang offload bundle of code objects, which the HIP runtime loads.
llvm::Expected<std::string> writeOffloadBundle(llvm::ArrayRef<BundleMember> members, bool compress);

}  // namespace passmill::compiler::amd
