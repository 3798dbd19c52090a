// A bundle is one file with a binary for each of several chips of one vendor.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <string>

#include "worker/worker.pb.h"

namespace passmill::compiler {

// Checks the members, and writes them in their vendor's format. `binaries` has theirs end to end.
// The result is hardly larger than that, so the limit on outputs is not for it.
llvm::Expected<std::string> makeBundle(const worker::Bundle& bundle, llvm::StringRef binaries);

}  // namespace passmill::compiler
