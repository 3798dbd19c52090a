// A loop becomes up to three kernels. In the first, each block reduces one chunk of the iterations.
// The second merges the threads' copies of the arrays that are reduced into. In the last, one block
// reduces the chunks' results with the initial values, and its first thread runs what follows the
// loop. The reductions within a block are left to lower-group-reduce.
//
// The iterations of all dimensions are numbered in one sequence. Where that might not fit an index,
// only those of one tile are, and each number stands for its place in every tile.
#pragma once

#include "compiler/mlir/rewrites/reductions/kernel_sequence.h"

namespace passmill::compiler::portable {

// A loop with no more iterations than this gets one block.
inline constexpr int64_t kIterationsOfOneBlock = 1024;

// `after` are the operations from the loop to the next one. `suffix` goes into the kernels' names.
LogicalResult lowerToGrid(scf::ParallelOp loop, ArrayRef<Operation*> after, KernelSequence& stages,
                          std::string suffix, unsigned index_bits);

}  // namespace passmill::compiler::portable
