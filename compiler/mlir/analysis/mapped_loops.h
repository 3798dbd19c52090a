// Loops whose iterations belong to blocks or to threads.
#pragma once

#include <bitset>

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// A thread has six ids: its block's x, y and z in the grid, then its own x, y and z in the block.
using Id = unsigned;
inline constexpr Id kIdCount = 6;
inline constexpr Id kThreadX = 3;
using IdSet = std::bitset<kIdCount>;
inline constexpr IdSet kBlockIds = 0b000111;
inline constexpr IdSet kThreadIds = 0b111000;

// How many values each id takes, or ShapedType::kDynamic.
using Extents = std::array<int64_t, kIdCount>;

// The ids that take more than one value.
IdSet varyingIds(const Extents& extents);

// Whether the operation says that it is mapped, in any way.
bool hasMapping(Operation* op);

struct MappedLoop {
  struct Dimension {
    Id id;
    Value variable;
    OpFoldResult lower;
    OpFoldResult upper;
    OpFoldResult step;
  };

  // Nothing, unless `op` is an scf.for, scf.forall or scf.parallel each of whose dimensions is
  // mapped to a different id.
  static std::optional<MappedLoop> match(Operation* op);

  Operation* op;
  Block* body;
  SmallVector<Dimension> dimensions;
  IdSet ids;
};

// The ids of the mapped loops around `op`.
IdSet enclosingIds(Operation* op);

}  // namespace passmill::compiler::portable
