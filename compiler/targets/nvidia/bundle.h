#pragma once

#include "compiler/targets/vendor.h"

namespace passmill::compiler::nvidia {

// A fatbin of cubins, byte for byte as NVIDIA's fatbinary writes it. It cannot be compressed.
llvm::Expected<std::string> writeFatbin(llvm::ArrayRef<BundleMember> members, bool compress);

}  // namespace passmill::compiler::nvidia
