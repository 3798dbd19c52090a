#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "compiler/split/partition.h"

namespace passmill::compiler {

// Whether the parts together would hold much more metadata than the module, or name hundreds of
// files. Each part is a compile unit of its own, with every type that its debug information
// reaches, so kernels that share a large graph of types would take time and space in proportion to
// their number times its size.
bool multipliesMetadata(const llvm::Module& module, llvm::ArrayRef<Part> parts);

}  // namespace passmill::compiler
