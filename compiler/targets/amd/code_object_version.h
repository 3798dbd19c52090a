// The version of an AMD code object, and the ROCm that loads one.
#pragma once

#include <llvm/Support/Error.h>

#include "passmill/v1/compiler.pb.h"

namespace llvm {
class Module;
}

namespace passmill::compiler::amd {

// Returns 4, 5 or 6: `requested` if that is not 0, or else the module's own, or else 6. Makes the
// module say so.
llvm::Expected<unsigned> adoptCodeObjectVersion(llvm::Module& module, unsigned requested,
                                                llvm::StringRef chip);

// Of a code object, or of ISA text.
v1::Requirements rocmRequirements(llvm::StringRef output, llvm::StringRef chip);

}  // namespace passmill::compiler::amd
