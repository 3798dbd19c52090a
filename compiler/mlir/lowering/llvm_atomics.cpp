#include "compiler/mlir/lowering/llvm_atomics.h"

#include "compiler/mlir/rewrites/numbers/small_floats.h"

namespace passmill::compiler::portable {
namespace {

// LLVM has no atomic product, and no arithmetic on small floats.
void updateInLoop(memref::AtomicRMWOp atomic) {
  using enum arith::AtomicRMWKind;
  const arith::AtomicRMWKind kind = atomic.getKind();
  if (kind != mulf && kind != muli && (kind == assign || !isSmallFloat(atomic.getType()))) return;
  if (atomic.getType().getIntOrFloatBitWidth() > 64) return;
  Builder builder(atomic.getLoc(), atomic);
  auto generic =
      memref::GenericAtomicRMWOp::create(builder, atomic.getMemref(), atomic.getIndices());
  builder.setInsertionPointToStart(&generic.getAtomicBody().front());
  memref::AtomicYieldOp::create(
      builder, arith::getReductionOp(kind, builder, atomic.getLoc(), generic.getCurrentValue(),
                                     atomic.getValue()));
  atomic.replaceAllUsesWith(generic.getResult());
  atomic.erase();
}

// Upstream's loop compares and exchanges the element as it is, and LLVM does that only for
// integers.
void exchangeAsInteger(memref::GenericAtomicRMWOp atomic) {
  auto number = dyn_cast<FloatType>(atomic.getType());
  if (!number) return;
  Builder builder(atomic.getLoc(), atomic);
  const Type bits = builder.getIntegerType(number.getWidth());
  // Both types become the same descriptor, so the cast goes away.
  atomic.getMemrefMutable().assign(
      UnrealizedConversionCastOp::create(builder, atomic.getMemref().getType().clone(bits),
                                         atomic.getMemref())
          .getResult(0));
  for (Value value : {atomic.getCurrentValue(), Value(atomic.getResult())}) {
    value.setType(bits);
    builder.setInsertionPointAfterValue(value);
    auto cast = arith::BitcastOp::create(builder, number, value);
    value.replaceAllUsesExcept(cast, cast);
  }
  Operation* yield = atomic.getAtomicBody().front().getTerminator();
  builder.setInsertionPoint(yield);
  yield->setOperand(0, arith::BitcastOp::create(builder, bits, yield->getOperand(0)));
}

}  // namespace

void prepareAtomicsForLlvm(gpu::GPUModuleOp kernels) {
  kernels.walk(updateInLoop);
  kernels.walk(exchangeAsInteger);
}

}  // namespace passmill::compiler::portable
