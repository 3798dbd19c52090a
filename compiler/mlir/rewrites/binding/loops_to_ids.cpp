#include "compiler/mlir/rewrites/binding/loops_to_ids.h"

#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/threads/once_only.h"

namespace passmill::compiler::portable {
namespace {

void bind(const MappedLoop& mapped, const LaunchShape& shape) {
  // Binding the loops inside it has not changed its bounds.
  Builder builder(mapped.op->getLoc(), mapped.op);
  const IdSet striding = shape.stridingIds(mapped);
  Value inside;
  for (const MappedLoop::Dimension& dimension : mapped.dimensions) {
    const auto [most, exact] = shape.trips.lookup(dimension.variable);
    const int64_t extent = shape.physicalExtents().at(dimension.id);
    const auto count = [&] {
      return tripCountOf(builder, dimension.lower, dimension.upper, dimension.step);
    };
    const auto guard = [&](Value iteration) {
      inside =
          both(builder, inside,
               builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, iteration, count()));
    };
    Value iteration = readId(builder, dimension.id);
    if (striding[dimension.id]) {
      // A barrier can climb out of a guard, but not out of a loop that some threads leave early.
      const bool together = dimension.id >= kThreadX && holdsBarrier(mapped.op);
      const Value first = together ? indexConstant(builder, 0) : iteration;
      const Value end = count();
      auto strides = scf::ForOp::create(builder, first, end,
                                        indexConstant(builder, shape.widthOf(dimension.id)));
      // With 32 bits, the last step may pass the largest signed index.
      strides.setUnsignedCmp(dimension.id < kThreadX);
      builder.setInsertionPointToStart(strides.getBody());
      iteration = together ? arith::AddIOp::create(builder, strides.getInductionVar(), iteration)
                           : strides.getInductionVar();
      if (together) guard(iteration);
    } else if (!(exact && most == extent) && !shape.fills_grid.contains(dimension.variable)) {
      guard(iteration);
    }
    Value(dimension.variable).replaceAllUsesWith(variableAt(builder, dimension, iteration));
  }
  if (inside) builder.setInsertionPointToStart(scf::IfOp::create(builder, inside).thenBlock());
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), mapped.body->getOperations(), mapped.body->begin(),
      mapped.body->getTerminator()->getIterator());
  mapped.op->erase();
}

}  // namespace

void replaceLoopsByIds(gpu::GPUFuncOp kernel, const LaunchShape& shape) {
  for (const MappedLoop& loop : mappedLoopsIn(kernel)) bind(loop, shape);
}

}  // namespace passmill::compiler::portable
