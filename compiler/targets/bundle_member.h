#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <string>

namespace passmill::compiler {

struct BundleMember {
  // In its canonical spelling, such as "gfx90a:xnack-".
  llvm::StringRef target;
  // It starts with an ELF header. Nothing else about it has been checked.
  llvm::StringRef binary;
};

// Writes a vendor's format. There is at least one member, and no two fit the same device.
using BundleWriter = llvm::Expected<std::string> (*)(llvm::ArrayRef<BundleMember> members,
                                                     bool compress);

}  // namespace passmill::compiler
