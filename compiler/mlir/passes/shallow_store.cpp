#include "compiler/mlir/passes/passes.h"

namespace passmill::compiler::portable {
namespace {

class ShallowStore : public ModulePass<ShallowStore, kShallowStore> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShallowStore)

  static LogicalResult transform(ModuleOp module) {
    SymbolTableCollection symbols;
    SmallVector<Operation*> stores;
    module.walk([&](func::CallOp call) {
      auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
      for (const OpResult result : call.getResults()) {
        if (!callee.getResultAttr(result.getResultNumber(), kPlaceholderAttribute)) continue;
        for (OpOperand& use : result.getUses()) {
          if (isa<memref::StoreOp, affine::AffineStoreOp>(use.getOwner()) &&
              use.getOperandNumber() == 0) {
            stores.push_back(use.getOwner());
          }
        }
      }
    });
    for (Operation* store : stores) store->erase();
    return success();
  }
};

}  // namespace

const OwnPass kShallowStore = {
    .name = "shallow-store",
    .summary = "drop the store of a placeholder that an external call returns",
    .documentation = R"(
Applies to calls of a function that delivers its outputs through arguments, and whose result means
nothing. Those arguments are marked passmill.out, and the result passmill.placeholder_result.

The store of that result is removed, and the call stays. The library may define the function with
the result or without one.

before
  func.func private @sincos(f32, memref<f32> {passmill.out}, memref<f32> {passmill.out})
      -> (f32 {passmill.placeholder_result})
  func.func @f(%x: f32, %s: memref<f32>, %c: memref<f32>, %unused: memref<f32>) {
    %nothing = func.call @sincos(%x, %s, %c) : (f32, memref<f32>, memref<f32>) -> f32
    memref.store %nothing, %unused[] : memref<f32>
    return
  }
after
  call @sincos(...) : (f32, memref<f32>, memref<f32>) -> f32
  return

unchanged: a call with no output arguments, whose result is its output.
  func.func private @exp(f32) -> f32
  func.func @f(%x: f32, %out: memref<f32>) {
    %y = func.call @exp(%x) : (f32) -> f32
    memref.store %y, %out[] : memref<f32>
    return
  }
)",
    .create = ShallowStore::create,
};

}  // namespace passmill::compiler::portable
