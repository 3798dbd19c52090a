// A lane is one thread of a subgroup. An exchange gives each lane the value of another, its source.
#pragma once

#include "compiler/mlir/rewrites/numbers/number.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler::portable {

// A gpu.shuffle, as seen by one lane. The numbers are i32.
struct LaneShuffle {
  gpu::ShuffleMode mode;
  Number lane;
  Number offset;
  Number width;
  Number source;
  // Whether the lane, and its source, are below the width.
  Number takes_part;
  Number source_exists;
};

// The same of a gpu.rotate.
struct LaneRotation {
  Number lane;
  Number width;
  Number source;
};

// A vendor's instructions. Each function returns the value that the lane gets for its own `value`.
struct LaneInstructions {
  // In the widest subgroup of any chip.
  int64_t most_lanes;
  // A lane without a source keeps its own value.
  Value (*shuffle)(Value value, const LaneShuffle& shuffle, const MlirTarget& target);
  Value (*rotate)(Value value, const LaneRotation& rotation, const MlirTarget& target);
  // `lane` is null for the first active one.
  Value (*broadcast)(Builder& builder, Value value, Value lane);
};

// Moves a value of any type with an instruction that moves an i32.
Value moveEachWord(Builder& builder, Value value, function_ref<Value(Value)> move);

// Lowers gpu.shuffle, gpu.rotate and gpu.subgroup_broadcast of any type. Upstream has only some.
void lowerLaneExchanges(gpu::GPUModuleOp kernels, const LaneInstructions& instructions,
                        const MlirTarget& target);

}  // namespace passmill::compiler::portable
