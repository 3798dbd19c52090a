// Cuts a function at its parallel loops. Each loop becomes the kernels of grid_reduction.h, and
// what precedes the first becomes a kernel of one thread.
#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/analysis/combiner_laws.h"
#include "compiler/mlir/analysis/work.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/reductions/grid_reduction.h"

namespace passmill::compiler::portable {
namespace {

LogicalResult checkBuffers(scf::ParallelOp loop) {
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(loop->getRegions(), inputs);
  for (const Value input : inputs) {
    if (!isa<BaseMemRefType>(input.getType())) continue;
    for (const Value root : rootsOf(input)) {
      if (!localSpaceOf(root.getType())) continue;
      InFlightDiagnostic error = loop.emitOpError(
          "runs on many blocks, so it cannot use workgroup or private memory from outside it");
      error.attachNote(root.getLoc()) << "this buffer lasts only as long as a block";
      return error;
    }
  }
  return success();
}

bool canReorder(scf::ParallelOp loop) {
  const BrokenLaw broken = lawBrokenBy(loop);
  if (broken == BrokenLaw::kNone) return true;
  loop.emitWarning("this loop runs on one thread, because a combiner is not ")
      << (broken == BrokenLaw::kAssociative ? "associative" : "commutative");
  return false;
}

void warnIfLargeForOneBlock(scf::ParallelOp loop) {
  double inner = 1;
  for (Operation& op : *loop.getBody()) inner = std::max(inner, workOf(&op));
  const double all = workOf(loop);
  if (all >= kLargeForOneBlock && all / inner <= kIterationsOfOneBlock)
    loop.emitWarning("this runs on one block, since only its outer loop is known to be parallel");
}

// A parallel loop or a launch, and what one thread does after it.
struct Section {
  // Null at the start of the function.
  Operation* head = nullptr;
  SmallVector<Operation*> serial = {};
};

FailureOr<SmallVector<Section>> sectionsOf(func::FuncOp host, const KernelSequence& stages) {
  SmallVector<Section> sections(1);
  for (Operation& op : host.front().without_terminator()) {
    auto loop = dyn_cast<scf::ParallelOp>(op);
    if (loop && canReorder(loop)) {
      if (failed(checkBuffers(loop))) return failure();
      warnIfLargeForOneBlock(loop);
      sections.push_back({loop});
    } else if (isa<gpu::LaunchFuncOp>(op)) {
      sections.push_back({&op});
    } else if (!stages.staysOnHost(&op)) {
      if (!loop) warnIfLargeForOneThread(&op);
      sections.back().serial.push_back(&op);
    }
  }
  return sections;
}

LogicalResult lowerFunction(func::FuncOp host, unsigned index_bits) {
  if (host.getNumResults() > 0)
    return host.emitOpError(
        "has a parallel loop, so it must store its results, and return nothing");
  const auto made = dyn_cast_or_null<IntegerAttr>(host->removeAttr(kKernelsAttribute));
  unsigned kernels = made ? made.getValue().getLimitedValue(UINT16_MAX) : 0;
  KernelSequence stages(host, index_bits);
  const std::optional<SmallVector<Section>> sections = sectionsOf(host, stages);
  if (!sections) return failure();
  for (const auto& [head, serial] : *sections) {
    if (auto loop = dyn_cast_if_present<scf::ParallelOp>(head)) {
      if (failed(lowerToGrid(loop, serial, stages, suffixOfKernel(kernels++), index_bits)))
        return failure();
      continue;
    }
    if (head != nullptr) head->moveBefore(host.front().getTerminator());
    if (serial.empty()) continue;
    Builder& builder = stages.begin(suffixOfKernel(made ? kernels++ : 0) + "_start",
                                    indexConstant(stages.launcher(), 1), 1);
    stages.bringInputs(serial);
    for (Operation* op : serial) builder.clone(*op, stages.values());
    if (failed(stages.saveOutputs(serial))) return failure();
  }
  // A function that turns out to do nothing can still be called.
  if (made && kernels == 0) stages.begin("", indexConstant(stages.launcher(), 1), 1);
  stages.finish();
  return success();
}

bool applies(func::FuncOp function) {
  const bool begun = function->hasAttr(kKernelsAttribute);
  if (!function.isPublic() || !function.getBody().hasOneBlock() ||
      (!begun && function.getOps<scf::ParallelOp>().empty()))
    return false;
  const WalkResult walked = function.walk([&](Operation* op) {
    const bool in_order = begun && op->getParentOp() == function;
    return WalkResult(failure(hasMapping(op) || (isa<gpu::LaunchFuncOp>(op) && !in_order)));
  });
  return !walked.wasInterrupted() &&
         SymbolTable::symbolKnownUseEmpty(function, function->getParentOp());
}

class LowerReductions : public ModulePass<LowerReductions, kLowerReductions> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerReductions)

  LowerReductions() = default;
  LowerReductions(const LowerReductions& other) : ModulePass(other) {}

  LogicalResult transform(ModuleOp module) {
    if (index_bits_ != 32 && index_bits_ != 64)
      return module.emitError("index-bits must be 32 or 64");
    return success(
        llvm::all_of(llvm::to_vector(module.getOps<func::FuncOp>()), [&](func::FuncOp function) {
          return !applies(function) || succeeded(lowerFunction(function, index_bits_));
        }));
  }

 private:
  Option<unsigned> index_bits_{*this, "index-bits", llvm::cl::init(64)};
};

}  // namespace

const OwnPass kLowerReductions = {
    .name = "lower-reductions",
    .summary = "turn parallel loops and their reductions into kernels",
    .documentation = R"(
Applies to a public function that nothing calls, and that has scf.parallel loops with no mapping at
its top level. A loop may have any bounds, and any number of dimensions and of reductions. The
product of its trip counts need not fit in an index. It is an error if it uses workgroup or private
memory from outside it.

A function called NAME becomes these kernels. Their launches and their scratch buffer are in the
launch plan.
- NAME_start runs the code before the loop.
- NAME runs the loop, a part of it in each block.
- NAME_finish combines the blocks' results, and runs the code after the loop.
- The names of a second loop's kernels start with NAME_2.

A combiner is the operation that joins two values of a reduction:
- It must be associative and commutative. Each is tested on a few numbers. If it fails there, one
  thread runs the whole loop in order, with a warning.
- The initial value is combined in exactly once.
- The order of combining depends only on the trip counts and the subgroup's width, so a
  floating-point result is the same on every run.
- passmill.identity = [VALUE, ...] on the loop gives each reduction's identity, such as 0 for a sum.
  It is optional. Where no identity is given or known, each partial result carries a flag that says
  whether it holds a value.

To reduce into an array, such as a histogram, put passmill.reduce on a memref.atomic_rmw or a
memref.generic_atomic_rmw in the loop:
- The array must have a static shape of up to 16,384 elements, and no other use in the loop. It
  holds the initial values.
- Each thread gets its own copy of the array in the scratch buffer. The kernel NAME_merge combines
  the copies in order.
- On i32, add, min, max, "and" and "or" stay atomic operations, since any order gives one result.
- A generic_atomic_rmw also stays atomic, with a remark, unless its region is provably a commutative
  function of the element and one other value. So does one that the test shows not to be
  associative.

before
  func.func @sum(%x: memref<4096xi32>, %total: memref<i32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant 4096 : index
    %five = arith.constant 5 : i32
    %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%five) -> i32 {
      %v = memref.load %x[%i] : memref<4096xi32>
      scf.reduce(%v : i32) {
      ^bb0(%a: i32, %b: i32):
        %s = arith.addi %a, %b : i32
        scf.reduce.return %s : i32
      }
    }
    memref.store %r, %total[] : memref<i32>
    return
  }
after
  memref.alloc() : memref<4xi32>
  gpu.launch_func ... @sum_module::@sum blocks
  gpu.launch_func ... @sum_finish_module::@sum_finish blocks

unchanged: a private function, whose loop is run by the thread that calls it.
  func.func private @helper(%n: index) {
    scf.parallel (%i) = (%n) to (%n) step (%n) {
      scf.reduce
    }
    return
  }
)",
    .create = LowerReductions::create,
};

}  // namespace passmill::compiler::portable
