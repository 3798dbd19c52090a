// A team is the threads that share one row of a nest. A block has one team or several.
#pragma once

#include "compiler/mlir/arrays/kernels/writer.h"
#include "compiler/mlir/rewrites/reductions/combiners.h"

namespace passmill::compiler::portable::arrays {

// What the shape of a team depends on.
struct Rows {
  // With the fastest last.
  Exprs outer;
  // Of the largest load or store that runs along a row.
  Expr address;
  Expr length;
  // The size of its innermost axis.
  Expr run;
  // A row is a run of memory. Otherwise neighbouring rows are neighbours there, as columns are.
  bool contiguous;
  // Some fold must see its iterations in order.
  bool ordered;

  // The nest is flat.
  static Rows of(Graph& graph, const Nest& nest, Expr part = nullptr);
};

struct Team {
  int64_t size;
  // In a block.
  int64_t count;
  // Its threads are neighbours. Otherwise neighbours are in neighbouring teams.
  bool contiguous;

  // For rows of about this length, of which a thread takes `width` elements at a time.
  static Team choose(Graph& graph, const Rows& rows, int64_t length, int64_t width,
                     const Machine& machine);

  // Up to this size a team combines its values with a few shuffles, or a few loads.
  static int64_t smallSize(const Machine& machine);

  [[nodiscard]] int64_t threads() const { return size * count; }
  // The thread's team in its block, and its place in that team.
  [[nodiscard]] Expr numberOf(KernelWriter& writer) const;
  [[nodiscard]] Expr laneOf(KernelWriter& writer) const;

  // Every thread of the block must get here, and each gets its team's result.
  Exprs combine(KernelWriter& writer, ArrayRef<Expr> values,
                function_ref<Exprs(ArrayRef<Expr>, ArrayRef<Expr>)> combiner) const;
};

}  // namespace passmill::compiler::portable::arrays
