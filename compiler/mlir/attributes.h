// The attributes that passmill reads and writes.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

inline constexpr StringLiteral kMappingAttribute = "passmill.mapping";
inline constexpr StringLiteral kOutAttribute = "passmill.out";
inline constexpr StringLiteral kPlaceholderAttribute = "passmill.placeholder_result";
inline constexpr StringLiteral kFuseAttribute = "passmill.fuse";
// On a mapped scf.parallel that has at least one iteration: its initial values are to be ignored.
inline constexpr StringLiteral kNoInitialAttribute = "passmill.no_initial";
// On a host function: its code relies on its buffers not overlapping.
inline constexpr StringLiteral kDisjointAttribute = "passmill.disjoint_buffers";
// On a function that is to become kernels whatever is left in it: how many it has got so far.
inline constexpr StringLiteral kKernelsAttribute = "passmill.kernels";
// On an assertion in such a function: it goes into the launch plan, and not into a kernel.
inline constexpr StringLiteral kOnHostAttribute = "passmill.on_host";

// The file name of locations in the module's own text.
inline constexpr StringLiteral kOwnText = "<module>";

}  // namespace passmill::compiler::portable
