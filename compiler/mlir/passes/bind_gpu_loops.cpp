// A mapped loop gives each of its iterations to one block or one thread. Binding replaces it by the
// id of that block or thread:
//
//   scf.forall (%t) in (40) { BODY }      becomes      %t = gpu.thread_id x
//       {mapping = [#gpu.thread<x>]}                   scf.if %t < 40 { BODY }
//
// The function's body becomes the kernel, with its loops still in it. Every thread is thought of as
// running all of it, but only its own iteration of each mapped loop. The steps, most of them in
// rewrites/binding/:
//
//  1. Choose the block's size (launch_shape.h), and make the kernel and its grid
//  (outlined_kernel.h).
//  2. Guard the side effects that several threads would repeat (once_only.h).
//  3. Put each allocation in the memory that its users share (buffer_placement.h).
//  4. Put a barrier between any two accesses that different threads of a block may make to one
//     element (barrier_placement.h). The same between blocks is an error.
//  5. Replace the loops by ids and guards (loops_to_ids.h).
//  6. Move the barriers out of those guards, so that every thread reaches them (barriers.h).
#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/analysis/work.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/binding/barrier_placement.h"
#include "compiler/mlir/rewrites/binding/buffer_placement.h"
#include "compiler/mlir/rewrites/binding/launch_shape.h"
#include "compiler/mlir/rewrites/binding/loops_to_ids.h"
#include "compiler/mlir/rewrites/binding/outlined_kernel.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/buffers/shrinking.h"
#include "compiler/mlir/rewrites/plain_affine.h"
#include "compiler/mlir/rewrites/threads/barriers.h"
#include "compiler/mlir/rewrites/threads/once_only.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

LogicalResult checkLoop(Operation* op) {
  const std::optional<MappedLoop> loop = MappedLoop::match(op);
  const auto cannot = [&] { return op->emitOpError("cannot be bound: "); };
  if (!loop) {
    return cannot()
           << "it must be an scf loop with a different #gpu.block or #gpu.thread, x, y or z, "
              "for each of its dimensions";
  }
  if (op->getNumResults() > 0) return cannot() << "its iterations pass values to each other";
  if ((enclosingIds(op) & loop->ids).any())
    return cannot() << "a loop around it has the same mapping";
  if (auto counted = dyn_cast<scf::ForOp>(op); counted && counted.getUnsignedCmp()) {
    return cannot() << "its bounds are unsigned";
  }
  for (Operation* inner = op; !isa<ModuleOp>(inner); inner = inner->getParentOp()) {
    if (!inner->getParentRegion()->hasOneBlock())
      return cannot() << "it is in a region of several blocks";
  }
  return success();
}

LogicalResult bindFunction(func::FuncOp host, const LoopTarget& rules) {
  if (host.getNumResults() > 0 || !host.getBody().hasOneBlock()) {
    return host.emitOpError("has mapped loops, so it must be one block and return nothing");
  }
  bool valid = true;
  host.walk([&](Operation* op) { valid &= !hasMapping(op) || succeeded(checkLoop(op)); });
  if (!valid || failed(makeAffinePlain(host))) return failure();
  for (Operation& op : host.front()) {
    if (mappedLoopsIn(&op).empty()) warnIfLargeForOneThread(&op);
  }
  host.walk([](memref::DeallocOp op) { op.erase(); });
  if (failed(makeAllocationsReusable(host))) return failure();

  const SmallVector<MappedLoop> loops = mappedLoopsIn(host);
  LaunchShape shape = chooseLaunchShape(loops, rules.limits);
  // Once a loop strides, nothing shows which part of a buffer is a block's own.
  if (llvm::any_of(loops, [&](const MappedLoop& loop) {
        return (shape.stridingIds(loop) & kBlockIds).any();
      }))
    shrinkIntoLoops(host, kBlockIds);

  OutlinedKernel outlined(host, shape, rules.index_bits);
  gpu::GPUFuncOp kernel = outlined.kernel();
  PlacedBuffers buffers;
  if (failed(outlined.chooseGrid()) ||
      failed(makeEffectsHappenOnce(kernel, shape.physicalExtents())) ||
      failed(placeBuffers(outlined, shape, buffers)) ||
      failed(placeBarriers(host, kernel, shape, buffers))) {
    return failure();
  }
  replaceLoopsByIds(kernel, shape);
  kernel.walk([](scf::IfOp branch) { branch->removeAttr(kPinnedAttribute); });
  outlined.launch();
  return hoistBarriers(kernel);
}

class BindGpuLoops : public ModulePass<BindGpuLoops, kBindGpuLoops> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BindGpuLoops)

  BindGpuLoops() = default;
  BindGpuLoops(const BindGpuLoops& other) : ModulePass(other) {}

  LogicalResult transform(ModuleOp module) {
    const std::optional<LoopTarget> rules = loopTargetNamed(vendor_, module);
    if (!rules) return failure();
    inlineCalls(module);
    SmallVector<func::FuncOp> functions;
    module.walk([&](func::FuncOp function) {
      if (function.isPublic() && isa<ModuleOp>(function->getParentOp()) &&
          holdsMappedLoop(function)) {
        functions.push_back(function);
      }
    });
    for (const func::FuncOp function : functions) {
      if (failed(bindFunction(function, *rules))) return failure();
    }
    const WalkResult left = module.walk([](Operation* op) -> WalkResult {
      const bool group_reduction =
          isa<scf::ParallelOp>(op) && op->getParentOfType<gpu::GPUFuncOp>();
      if (!hasMapping(op) || group_reduction) return WalkResult::advance();
      return op->emitOpError("cannot be bound: it is mapped, but not in a public func.func");
    });
    return failure(left.wasInterrupted());
  }

 private:
  Option<std::string> vendor_{*this, "vendor", llvm::cl::init("any")};
};

}  // namespace

const OwnPass kBindGpuLoops = {
    .name = "bind-gpu-loops",
    .summary = "turn a function of loops that are mapped to blocks and threads into a kernel",
    .documentation = R"(
Applies to a public func.func with mapped loops. A mapping gives a loop's iterations to the blocks
or the threads of a launch, and promises that they are independent. It is #gpu.block or #gpu.thread
with x, y or z: in the attribute "mapping" on scf.forall, and in "passmill.mapping" on scf.for or
scf.parallel.

The function's body becomes a kernel of the same name, which computes what the loops would if they
ran in order. The function keeps its arguments, and launches that kernel.

The launch:
- The block size is the largest trip count of the thread loops. If that is not a constant, or comes
  to more than 1,024 threads, the block has up to 256 threads and the loops stride: thread i runs
  iterations i, i + the block's width, and so on.
- The number of blocks may depend on the function's arguments.
- The launch is legal for any arguments. To keep it so, a loop also strides if it may need more than
  64 threads in z, more than 65,535 blocks in y or z, or more blocks in x than the vendor allows.
- The option vendor is amd, nvidia, vulkan, or any, which has the lowest of their limits. The
  default pipeline passes the target's vendor.

The kernel:
- A loop's body gets a bounds check, unless its trip count provably equals the launch's size.
- A side effect outside the thread loops happens once, and not once in every thread.
- A barrier is added wherever threads depend on each other. Every thread reaches every barrier.

Allocations:
- A buffer goes to private memory if each element is used by only one thread, or if it is a
  temporary that every iteration of one innermost loop fills anew.
- Any other goes to workgroup memory, and keeps its alignment. A block has one copy of it, so thread
  loops around that allocation run one iteration at a time.
- A memref.alloc of global memory at the top of the function becomes a scratch buffer, unless it is
  such a temporary. The launch plan tells the host to allocate it.

It is an error if the number of blocks depends on memory, if a mapped loop carries values between
iterations, or if one block may depend on another. That last check assumes that different arguments
do not overlap. Where it relies on this, the launch plan has disjoint_buffers.

before
  func.func @mirror(%data: memref<64xf32>, %out: memref<40xf32>) {
    scf.forall (%t) in (64) {
      %x = memref.load %data[%t] : memref<64xf32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %data[%t] : memref<64xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%t) in (40) {
      %other = affine.apply affine_map<(t) -> (63 - t)>(%t)
      %y = memref.load %data[%other] : memref<64xf32>
      memref.store %y, %out[%t] : memref<40xf32>
    } {mapping = [#gpu.thread<x>]}
    return
  }
after
  gpu.launch_func ... @mirror_module::@mirror
  gpu.func @mirror(...) kernel attributes {known_block_size = array<i32: 64, 1, 1>}
    gpu.thread_id ... x
    memref.store ... memref<64xf32>
    gpu.barrier
    scf.if
      memref.store ... memref<40xf32>

unchanged: a loop with no mapping.
  func.func @serial(%data: memref<64xf32>, %x: f32) {
    scf.forall (%i) in (64) {
      memref.store %x, %data[%i] : memref<64xf32>
    }
    return
  }
)",
    .create = BindGpuLoops::create,
};

}  // namespace passmill::compiler::portable
