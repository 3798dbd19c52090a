// The fused kernel is built first and judged afterwards, when all the launches' accesses are in
// terms of the same buffers and ids. If it is not safe it is erased, and nothing else has changed.
#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/buffers/internalize.h"
#include "compiler/mlir/rewrites/buffers/local_buffers.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/plain_affine.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

constexpr StringLiteral kInternalAttribute = "passmill.internal";

std::array<Value, 3> gridOf(gpu::LaunchFuncOp launch) {
  return {launch.getGridSizeX(), launch.getGridSizeY(), launch.getGridSizeZ()};
}

// Whether all that it does, and all that it can learn of its launch, is in plain sight.
bool isTransparent(gpu::GPUFuncOp kernel) {
  const WalkResult walked = kernel.walk([](Operation* op) {
    const bool portable =
        op->getName().getDialectNamespace() != "llvm" && vendorDialectOf(op) == nullptr;
    auto call = dyn_cast<CallOpInterface>(op);
    auto callee = dyn_cast_or_null<FunctionOpInterface>(call ? call.resolveCallable() : nullptr);
    return WalkResult(
        success(portable && !hasMapping(op) && (!call || (callee && callee.isExternal()))));
  });
  return kernel.getBody().hasOneBlock() && !walked.wasInterrupted();
}

class Fuser {
 public:
  explicit Fuser(func::FuncOp host) : host_(host) {}

  void run() {
    if (failed(findLaunches())) return;
    build();
    if (failed(makeAffinePlain(fused_)) || failed(order())) {
      fused_->getParentOp()->erase();
      return;
    }
    internalizeBuffers();
    replaceLaunches();
  }

 private:
  // One launch, in the fused kernel.
  struct Step {
    Operation* start;
    SmallVector<Access> accesses;
  };

  InFlightDiagnostic refuse(Operation* op) {
    return mlir::emitRemark(op->getLoc())
           << "the launches of '" << host_.getName() << "' are not fused: ";
  }

  LogicalResult findLaunches() {
    if (!host_.getBody().hasOneBlock()) return refuse(host_) << "it has branches";
    for (Operation& op : host_.front().without_terminator()) {
      if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
        launches_.push_back(launch);
        if (failed(check(launch))) return failure();
      } else if (isa<memref::AllocOp, gpu::AllocOp>(op) && op.getNumResults() == 1) {
        allocations_.push_back(op.getResult(0));
      } else if (isa<memref::GetGlobalOp, func::ConstantOp>(op)) {
        return refuse(&op) << "the host uses a symbol of its own";
      } else if (!isMemoryEffectFree(&op) &&
                 (!isa<memref::DeallocOp, gpu::DeallocOp>(op) || op.getNumResults() > 0)) {
        return refuse(&op) << "the host also runs '" << op.getName().getStringRef() << "'";
      }
    }
    return success(!launches_.empty());
  }

  LogicalResult check(gpu::LaunchFuncOp launch) {
    gpu::GPUFuncOp kernel = kernelOf(launch);
    if (!kernel || !isTransparent(kernel))
      return refuse(launch) << "this kernel has branches, calls or a vendor's operations";
    if (launch.getAsyncToken() || !launch.getAsyncDependencies().empty() ||
        launch.getAsyncObject() || launch.hasClusterSize() || launch.getDynamicSharedMemorySize() ||
        !launch.getGridSizeX().getType().isIndex()) {
      return refuse(launch) << "this one is asynchronous, or has clusters, dynamic workgroup "
                               "memory or sizes that are not indices";
    }
    const BlockSize block = blockOf(launch);
    if (llvm::is_contained(block, 0) || block != blockOf(launches_.front()) ||
        blockSizeOf(kernel).value_or(block) != block) {
      return refuse(launch) << "their blocks are not of one constant size";
    }
    if (settingsOf(kernel) != settingsOf(kernelOf(launches_.front())))
      return refuse(launch) << "their kernels have different attributes for the back end";
    const auto uses = SymbolTable::getSymbolUses(&kernel.getBody());
    if (uses && uses->empty()) return success();
    if (symbols_ != nullptr && symbols_ != kernel->getParentOp())
      return refuse(launch) << "they use symbols of different modules";
    symbols_ = kernel->getParentOp();
    return success();
  }

  // The largest of the launches' grids. `value` gives the host's values where the builder is.
  Value gridExtent(Builder& builder, Id axis, function_ref<Value(Value)> value) {
    Value most;
    for (const gpu::LaunchFuncOp launch : launches_) {
      const Value own = value(gridOf(launch).at(axis));
      most = most ? builder.createOrFold<arith::MaxSIOp>(most, own) : own;
    }
    return most;
  }

  void build() {
    operands_.assign(host_.getArguments().begin(), host_.getArguments().end());
    operands_.append(allocations_);
    const BlockSize block = blockOf(launches_.front());
    fused_ = createKernel(host_, host_.getName(), ValueRange(operands_).getTypes(), block);
    for (const NamedAttribute setting : settingsOf(kernelOf(launches_.front())))
      fused_->setAttr(setting.getName(), setting.getValue());
    values_.map(operands_, fused_.getArguments());
    Builder builder = Builder::atBlockEnd(host_.getLoc(), &fused_.front());
    for (Operation& op : host_.front().without_terminator()) {
      if (isMemoryEffectFree(&op)) builder.clone(op, values_);
    }
    for (Id axis = 0; axis < kThreadX; ++axis) {
      grid_.at(axis) =
          gridExtent(builder, axis, [&](Value value) { return values_.lookup(value); });
      extents_.at(axis) = getConstantIntValue(grid_.at(axis)).value_or(ShapedType::kDynamic);
      extents_.at(kThreadX + axis) = block.at(axis);
    }
    for (const gpu::LaunchFuncOp launch : launches_) addStep(builder, launch);
    gpu::ReturnOp::create(builder);
    if (symbols_ != nullptr) importSymbols(fused_, symbols_);
  }

  void findAccesses() {
    for (Step& step : steps_) {
      step.accesses = accessesIn(step.start);
      llvm::erase_if(step.accesses, [](const Access& access) {
        // Only a global in workgroup memory can be common to two launches.
        return access.buffer && llvm::all_of(rootsOf(access.buffer), [](Value root) {
                 return isThreadPrivate(root) || (localSpaceOf(root.getType()) &&
                                                  !root.getDefiningOp<memref::GetGlobalOp>());
               });
      });
    }
  }

  void addStep(Builder& builder, gpu::LaunchFuncOp launch) {
    gpu::GPUFuncOp kernel = kernelOf(launch);
    SmallVector<Value> arguments = llvm::map_to_vector(
        launch.getKernelOperands(), [&](Value operand) { return values_.lookup(operand); });
    for (const BlockArgument buffer : kernel.front().getArguments().drop_front(arguments.size()))
      arguments.push_back(copyBuffer(fused_, buffer));
    std::array<Value, 3> grid = gridOf(launch);
    Value inside = arith::ConstantIntOp::create(builder, 1, 1);
    for (Id axis = 0; axis < kThreadX; ++axis) {
      grid.at(axis) = values_.lookup(grid.at(axis));
      if (isEqualConstantIntOrValue(grid.at(axis), grid_.at(axis))) continue;
      inside = both(builder, isLess(builder, readId(builder, axis), grid.at(axis)), inside);
    }
    auto guard = scf::IfOp::create(builder, inside);
    Builder body = Builder::atBlockBegin(launch.getLoc(), guard.thenBlock());
    inlineCopy(body, kernel.front(), arguments);
    guard.walk([&](gpu::GridDimOp extent) {
      IRRewriter(extent).replaceOp(extent, grid.at(static_cast<Id>(extent.getDimension())));
    });
    steps_.push_back({guard, {}});
  }

  // Puts a barrier before each step that needs one. Fails if that would not be enough.
  LogicalResult order() {
    if (workgroupBytesOf(fused_) > kMaxWorkgroupBytes)
      return refuse(host_) << "together they need more than 32 KiB of workgroup memory";
    findAccesses();
    IndexForms forms(extents_);
    size_t after_barrier = 0;
    for (const auto& [index, step] : llvm::enumerate(steps_)) {
      bool barrier = false;
      for (size_t earlier = 0; earlier < index; ++earlier) {
        for (const Access& a : steps_[earlier].accesses) {
          for (const Access& b : step.accesses) {
            if (!mayConflict(a, b)) continue;
            if (!sameElementMeansSameIds(a, b, kBlockIds, {}, forms)) {
              return refuse(b.op) << "this may use an element of "
                                  << nameOf(b.buffer ? b.buffer : a.buffer)
                                  << " that another block uses in an earlier launch, and no "
                                     "barrier spans blocks";
            }
            barrier |= earlier >= after_barrier &&
                       !sameElementMeansSameIds(a, b, kThreadIds, kBlockIds, forms);
          }
        }
      }
      if (!barrier) continue;
      Builder builder(step.start->getLoc(), step.start);
      gpu::BarrierOp::create(builder);
      after_barrier = index;
    }
    return success();
  }

  bool mayConflict(const Access& a, const Access& b) {
    const Overlap found = a.writes || b.writes ? overlapOf(a.buffer, b.buffer) : Overlap::kNever;
    disjoint_ |= found == Overlap::kIfArgumentsDo;
    return found == Overlap::kPossible;
  }

  // With its name, if the module's text gives one.
  std::string nameOf(Value buffer) {
    const auto argument = dyn_cast_or_null<BlockArgument>(buffer ? rootOf(buffer) : Value());
    if (!argument || argument.getOwner() != &fused_.front()) return describeBuffer(buffer);
    if (argument.getArgNumber() >= host_.getNumArguments())
      return "a buffer that the host allocates";
    const auto named = dyn_cast<NameLoc>(host_.getArgument(argument.getArgNumber()).getLoc());
    return named ? "%" + named.getName().str() + " (" + describeBuffer(buffer) + ")"
                 : describeBuffer(buffer);
  }

  void internalizeBuffers() {
    for (unsigned position = 0; position < operands_.size(); ++position) {
      const Value buffer = fused_.getArgument(position);
      const bool allocated = position >= host_.getNumArguments();
      const bool internal =
          allocated
              ? llvm::all_of(operands_[position].getUsers(),
                             llvm::IsaPred<gpu::LaunchFuncOp, memref::DeallocOp, gpu::DeallocOp>)
              : host_.getArgAttr(position, kInternalAttribute) != nullptr;
      if (!internal || !isa<MemRefType>(buffer.getType())) continue;
      disjoint_ = true;
      if (failed(internalize(fused_, buffer, extents_))) {
        mlir::emitRemark(operands_[position].getLoc())
            << nameOf(buffer)
            << " stays in memory: a thread may read an element "
               "that its block has not written, or a block's part is too large";
      }
    }
  }

  void replaceLaunches() {
    for (unsigned position = operands_.size(); position-- > host_.getNumArguments();) {
      if (!fused_.getArgument(position).use_empty()) continue;
      fused_.front().eraseArgument(position);
      operands_.erase(operands_.begin() + position);
    }
    gpu::LaunchFuncOp last = launches_.back();
    Operation* end = host_.front().getTerminator();
    Builder builder(last.getLoc(), end);
    fused_.setFunctionType(builder.getFunctionType(ValueRange(operands_).getTypes(), {}));
    inheritArgumentAttributes(fused_, host_);
    const auto extent = [&](Id axis) {
      return gridExtent(builder, axis, [](Value value) { return value; });
    };
    gpu::LaunchFuncOp::create(builder, fused_, gpu::KernelDim3{extent(0), extent(1), extent(2)},
                              last.getBlockSizeOperandValues(), Value(), operands_);
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(host_.front()))) {
      if (isa<memref::DeallocOp, gpu::DeallocOp>(op)) op->moveBefore(end);
    }
    if (disjoint_) host_->setAttr(kDisjointAttribute, builder.getUnitAttr());

    SetVector<Operation*> replaced;
    for (gpu::LaunchFuncOp launch : launches_) {
      replaced.insert(kernelOf(launch));
      launch.erase();
    }
    host_->getParentOp()->walk(
        [&](gpu::LaunchFuncOp launch) { replaced.remove(kernelOf(launch)); });
    for (Operation* kernel : replaced) kernel->erase();
  }

  func::FuncOp host_;
  SmallVector<gpu::LaunchFuncOp> launches_;
  SmallVector<Value> allocations_;
  // The module of the functions and globals that the kernels use.
  Operation* symbols_ = nullptr;

  gpu::GPUFuncOp fused_;
  SmallVector<Value> operands_;
  IRMapping values_;
  std::array<Value, 3> grid_;
  Extents extents_{};
  SmallVector<Step, 4> steps_;
  bool disjoint_ = false;
};

class FuseKernels : public ModulePass<FuseKernels, kFuseKernels> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FuseKernels)

  static LogicalResult transform(ModuleOp module) {
    for (func::FuncOp host : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (host->removeAttr(kFuseAttribute) && !host.isExternal()) Fuser(host).run();
    }
    return success();
  }
};

}  // namespace

const OwnPass kFuseKernels = {
    .name = "fuse-kernels",
    .summary = "make one kernel of the launches of a function, where that is provably safe",
    .documentation = R"(
Applies to a function that has the attribute passmill.fuse and launches kernels. The launches must
all have the same constant block size, and the kernels the same attributes for the back end, such as
nvvm.maxnreg.

The launches become one launch of one kernel:
- The fused kernel has the function's name and arguments. So an argument that several launches pass
  is passed once, and constant arguments are folded in.
- Its grid is the largest of the grids. The code of a smaller launch runs under a bounds check.
- A barrier is added before the code of a launch that uses what another thread of the block used.
- Kernels that are no longer launched are removed.

No barrier spans blocks. So nothing is fused if two different blocks, in different launches, may use
the same element and either of them writes it. A remark then names the buffer. This check assumes
that different arguments of the function do not overlap, and the launch plan then has
disjoint_buffers.

An intermediate buffer is an argument marked passmill.internal, or a buffer that the function
allocates. It leaves global memory where it can:
- It moves into registers if each thread reads only what it wrote itself, up to 64 elements.
- It moves into workgroup memory if each block reads only what it wrote itself, up to 32 KiB in all.
- Otherwise it stays where it is, with a remark.

before
  module attributes {gpu.container_module} {
    func.func @both(%x: memref<64xf32>, %between: memref<64xf32> {passmill.internal}) attributes {passmill.fuse} {
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      gpu.launch_func @kernels::@negate blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
          args(%x : memref<64xf32>, %between : memref<64xf32>)
      gpu.launch_func @kernels::@negate blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
          args(%between : memref<64xf32>, %x : memref<64xf32>)
      return
    }
    gpu.module @kernels {
      gpu.func @negate(%from: memref<64xf32>, %to: memref<64xf32>) kernel {
        %t = gpu.thread_id x
        %v = memref.load %from[%t] : memref<64xf32>
        %w = arith.negf %v : f32
        memref.store %w, %to[%t] : memref<64xf32>
        gpu.return
      }
    }
  }
after
  gpu.launch_func ... @both_module::@both
  gpu.func @both(...) private(... memref<1xf32, #gpu.address_space<private>>)
    arith.negf
    arith.negf

unchanged: a function without the attribute.
  module attributes {gpu.container_module} {
    func.func @apart() {
      %c1 = arith.constant 1 : index
      gpu.launch_func @kernels::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
      gpu.launch_func @kernels::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
      return
    }
    gpu.module @kernels {
      gpu.func @k() kernel {
        gpu.return
      }
    }
  }
)",
    .create = FuseKernels::create,
};

}  // namespace passmill::compiler::portable
