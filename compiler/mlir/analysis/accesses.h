// Which threads touch which elements.
#pragma once

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/analysis/index_forms.h"

namespace passmill::compiler::portable {

struct Access {
  Operation* op;
  // Null if it may be any buffer.
  Value buffer;
  // One for each dimension. Nothing if it may be any element.
  std::optional<ValueRange> indices;
  bool writes;
  // It is made only by threads in which these ids are 0.
  IdSet pinned;
};

// On an scf.if: the ids that are 0 wherever its condition holds.
inline constexpr StringLiteral kPinnedAttribute = "passmill.pinned";

// The ids that such branches around it make 0.
IdSet pinnedIdsAround(Operation* op);

// The accesses of `op` and of all that is in it, in program order.
SmallVector<Access> accessesIn(Operation* op);

// Whether running it twice would show: it writes, or may.
bool hasSideEffect(Operation* op);

// Whether nothing writes through this buffer or pointer, or through a view of it. False if it goes
// where that cannot be seen, as into a call.
bool isOnlyRead(Value buffer);

// Whether two threads whose ids in `equal` are the same, and that touch the same element by `a` and
// by `b`, must also have the same ids in `wanted`.
bool sameElementMeansSameIds(const Access& a, const Access& b, IdSet wanted, IdSet equal,
                             IndexForms& forms);

// Whether each thread of a kernel has its own copy of this root.
bool isThreadPrivate(Value root);

// Such as "argument 2", for diagnostics.
std::string describeBuffer(Value buffer);

}  // namespace passmill::compiler::portable
