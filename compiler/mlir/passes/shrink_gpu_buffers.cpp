#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/buffers/shrinking.h"
#include "compiler/mlir/rewrites/threads/once_only.h"

namespace passmill::compiler::portable {
namespace {

class ShrinkGpuBuffers : public ModulePass<ShrinkGpuBuffers, kShrinkGpuBuffers> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShrinkGpuBuffers)

  static LogicalResult transform(ModuleOp module) {
    module.walk([](FunctionOpInterface function) {
      // Only a kernel's arguments, or those of a function that becomes one, are the same for all.
      if (auto kernel = dyn_cast<gpu::GPUFuncOp>(*function)) {
        if (kernel.isKernel()) shrinkInKernel(kernel);
      } else if (holdsMappedLoop(function)) {
        shrinkIntoLoops(function, IdSet().set());
      }
    });
    return success();
  }
};

}  // namespace

const OwnPass kShrinkGpuBuffers = {
    .name = "shrink-gpu-buffers",
    .summary = "drop the indices that only select a block's or a thread's share of a buffer",
    .documentation = R"(
Applies to buffers of static shape in workgroup or private memory that are only loaded from and
stored to.

Each block has its own copy of a workgroup buffer, and each thread its own copy of a private one.
Call that block or thread the buffer's owner. A part of an index only selects the owner's share if
it is the same in all accesses, and depends only on the owner's ids. The pass removes such parts:
- If that was a dimension's whole index, the dimension disappears.
- Otherwise the dimension shrinks to the range of what is left of its index.
- A loop's variable stays if the loop may have more iterations than the block has threads, since one
  thread then runs several.

The pass works on kernels, and on mapped loops that bind-gpu-loops has not yet made into a kernel.
There, the allocation also moves into the innermost mapped loop that holds all its accesses.

before
  !tiles = memref<8x32xf32, #gpu.address_space<workgroup>>
  func.func @stage(%x: f32) {
    %tiles = memref.alloc() : !tiles
    scf.forall (%b) in (8) {
      scf.forall (%t) in (32) {
        memref.store %x, %tiles[%b, %t] : !tiles
      } {mapping = [#gpu.thread<x>]}
    } {mapping = [#gpu.block<x>]}
    return
  }
after
  scf.forall (...) in (8)
    memref.alloc() : memref<32xf32, #gpu.address_space<workgroup>>
    scf.forall (...) in (32)

unchanged: one access names a block's share by something other than its id.
  !tiles = memref<8xf32, #gpu.address_space<workgroup>>
  func.func @stage(%x: f32, %other: index) {
    %tiles = memref.alloc() : !tiles
    scf.forall (%b) in (8) {
      memref.store %x, %tiles[%b] : !tiles
      memref.store %x, %tiles[%other] : !tiles
    } {mapping = [#gpu.block<x>]}
    return
  }
)",
    .create = ShrinkGpuBuffers::create,
};

}  // namespace passmill::compiler::portable
