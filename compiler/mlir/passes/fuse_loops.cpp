// The steps, all in arrays/:
//
//  1. Write linalg, copies and the other sorts of loop as scf loops (loop_forms.h).
//  2. Read each nest as stores of expressions (expression.h, nest.h, reading/).
//  3. Fuse the nests (fusion.h).
//  4. Choose a shape for each, and write its kernel (kernels/).
//
// What step 2 cannot read stays in the function, between the launches, for lower-reductions.
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>

#include "compiler/mlir/analysis/mapped_loops.h"
#include "compiler/mlir/arrays/fusion.h"
#include "compiler/mlir/arrays/loop_forms.h"
#include "compiler/mlir/arrays/program.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

using arrays::Buffer;
using arrays::Step;

bool has(Operation* root, function_ref<bool(Operation*)> wanted) {
  return root->walk([&](Operation* op) { return WalkResult(failure(wanted(op))); })
      .wasInterrupted();
}

// bind-gpu-loops has no way to reduce over a mapped loop, and a mapping changes no result.
bool dropMappingsOfReductions(func::FuncOp host) {
  const auto reduces = [](Operation* op) {
    return isa<scf::ParallelOp>(op) && hasMapping(op) && op->getNumResults() > 0;
  };
  const auto needsMapping = [](Operation* op) {
    const auto isLocal = [](Type type) { return isa<MemRefType>(type) && localSpaceOf(type); };
    return isa<gpu::GPUDialect>(op->getDialect()) || vendorDialectOf(op) != nullptr ||
           llvm::any_of(op->getResultTypes(), isLocal) ||
           (hasMapping(op) && !isa<scf::ParallelOp, scf::ForallOp>(op));
  };
  if (!has(host, reduces) || has(host, needsMapping)) return false;
  host.walk([](LoopLikeOpInterface loop) {
    loop->removeAttr(kMappingAttribute);
    loop->removeAttr("mapping");
  });
  return true;
}

// Each iteration loads, and then stores one element. So its kernel is right for any buffers for
// which the loop is.
bool storesLast(Operation* loop) {
  int stores = 0;
  const bool disordered = has(loop, [&](Operation* op) {
    if (isa<memref::StoreOp>(op)) return ++stores > 1 || op->getParentOfType<scf::ForOp>();
    return stores > 0 && isa<memref::LoadOp>(op);
  });
  return !disordered;
}

// A thread past the end repeats the last one's loads. If a store to an overlapping buffer came
// first, it would take what was stored for an index.
bool loadsIndices(const arrays::Nest& nest) {
  return llvm::any_of(nest.all(arrays::kLoad), [](arrays::Expr load) {
    return llvm::any_of(load->operands, [](arrays::Expr index) { return index->loads; });
  });
}

size_t countNests(ArrayRef<Step> steps) {
  return llvm::count_if(steps, [](const Step& step) { return !step.opaque; });
}

// Whether lower-reductions would do worse with a function that it takes as it is.
bool gainsFromKernels(ArrayRef<Step> steps) {
  return llvm::any_of(steps, [](const Step& step) {
    const auto isAligned = [](const Buffer* buffer) {
      return buffer->kind == Buffer::Kind::kArgument && buffer->alignment != 0;
    };
    return !step.nest.all(arrays::kFold).empty() || step.nest.hasInnerStores() ||
           llvm::any_of(step.nest.buffers(), isAligned);
  });
}

bool passesThroughTemporary(ArrayRef<Step> steps) {
  return llvm::any_of(steps, [](const Step& step) {
    return llvm::any_of(step.nest.stores, [](const arrays::Store& store) {
      return store.buffer->kind == Buffer::Kind::kTemporary && !store.buffer->pinned &&
             !store.domain.empty();
    });
  });
}

bool mayOverlap(func::FuncOp host) {
  return llvm::count_if(host.getArguments(), [&](BlockArgument argument) {
           return isa<BaseMemRefType>(argument.getType()) &&
                  !host.getArgAttr(argument.getArgNumber(), "llvm.noalias");
         }) > 1;
}

// `optional` means that lower-reductions takes the function as it is.
LogicalResult makeKernelsOf(func::FuncOp host, const arrays::Machine& machine, bool optional) {
  const bool proved = !host.getOps<affine::AffineForOp>().empty();
  if (failed(lowerLinalg(host, host)) || failed(makeParallelLoops(host)) ||
      (usesDialect(host, "affine") && failed(lowerAffineLoops(host)))) {
    return failure();
  }
  arrays::Program program(host, machine);
  std::vector<Step>& steps = program.steps();
  if (optional && !gainsFromKernels(steps) && !passesThroughTemporary(steps)) {
    for (const cf::AssertOp assertion : host.getOps<cf::AssertOp>())
      assertion->removeAttr(kOnHostAttribute);
    return success();
  }
  const bool reorders = llvm::any_of(steps, [](const Step& step) {
    return !step.opaque && (!storesLast(step.nest.place) || loadsIndices(step.nest));
  });
  const bool fused = countNests(steps) > 1 && arrays::fuseNests(program.graph(), steps);
  if ((proved || reorders || fused) && mayOverlap(host))
    host->setAttr(kDisjointAttribute, UnitAttr::get(host.getContext()));
  program.writeKernels(host->hasAttr(kDisjointAttribute));
  return success();
}

class FuseLoops : public ModulePass<FuseLoops, kFuseLoops> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FuseLoops)

  FuseLoops() = default;
  FuseLoops(const FuseLoops& other) : ModulePass(other) {}

  void getDependentDialects(DialectRegistry& registry) const override {
    ModulePass::getDependentDialects(registry);
    registry.insert<cf::ControlFlowDialect>();
  }

  LogicalResult transform(ModuleOp module) {
    const std::optional<LoopTarget> vendor = loopTargetNamed(vendor_, module);
    if (!vendor) return failure();
    if (subgroup_size_ > 128 || (subgroup_size_ != 0 && !llvm::isPowerOf2_32(subgroup_size_)))
      return module.emitError("subgroup-size must be 0 or a power of 2 up to 128");
    const arrays::Machine machine = {.limits = vendor->limits,
                                     .index_bits = vendor->index_bits,
                                     .subgroup_size = subgroup_size_,
                                     .widest_vector = vendor->has_pointers ? 16 : 4,
                                     .largest_table = vendor->has_pointers ? INT64_MAX : 1024,
                                     .least_alignment = vendor->has_pointers ? 0U : 16U};
    // Beside kernels of the module's own, other functions are taken for the host's code.
    const bool has_kernels = !module.getOps<gpu::GPUModuleOp>().empty();
    for (const func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (failed(lower(function, machine, has_kernels))) return failure();
    }
    return lowerLinalg(module, nullptr);
  }

 private:
  static LogicalResult lower(func::FuncOp host, const arrays::Machine& machine, bool has_kernels) {
    if (!host.isPublic() || !host.getBody().hasOneBlock()) return success();
    const auto any = [&](auto wanted) { return llvm::any_of(host.front(), wanted); };
    const bool linalg = usesDialect(host, "linalg");
    const bool parallel = !host.getOps<scf::ParallelOp>().empty();
    const bool others = any([](Operation& op) {
      return isa<memref::CopyOp, scf::ForallOp, affine::AffineForOp, affine::AffineParallelOp>(op);
    });
    const bool asked = linalg || host->hasAttr(kKernelsAttribute);
    if ((!asked && !parallel && (!others || has_kernels)) ||
        has(host, llvm::IsaPred<gpu::LaunchFuncOp, gpu::LaunchOp>) ||
        !SymbolTable::symbolKnownUseEmpty(host, host->getParentOp())) {
      return success();
    }
    if (host.getNumResults() > 0) {
      if (!asked) return success();
      return host.emitOpError("becomes kernels, so it must store its results, and return nothing");
    }
    const bool unmapped = dropMappingsOfReductions(host);
    if (has(host, hasMapping)) return success();
    return makeKernelsOf(host, machine, /*optional=*/!asked && !others && !unmapped);
  }

  Option<std::string> vendor_{*this, "vendor", llvm::cl::init("any")};
  Option<unsigned> subgroup_size_{*this, "subgroup-size", llvm::cl::init(0)};
};

}  // namespace

const OwnPass kFuseLoops = {
    .name = "fuse-loops",
    .summary = "fuse linalg operations and loop nests, and make a kernel of each that is left",
    .documentation = R"(
Applies to a public function that nothing calls and that launches nothing, if it has linalg
operations on buffers, or at its top level memref.copy, affine loops, or scf.forall or scf.parallel
without a mapping. Anywhere else, a linalg operation only becomes loops.

The nests are fused where that saves a trip through global memory, and buffers that are then unused
go. Each nest that is left becomes a kernel, called NAME, NAME_2 and so on, and its launch takes the
nest's place. docs/tensors.md describes the kernels, and what is fused.

A nest is taken if it holds only loads, stores, arithmetic, loops with fixed bounds and conditions
that give values. A sequential loop in it must give each iteration its own elements, or accumulate
into one. Whatever else the function has stays in order between the launches, for lower-reductions.
So does a function of only scf.parallel loops that has nothing to gain here.

An assertion about the arguments and their sizes stays in the function, and so goes into the launch
plan. Each linalg operation adds those that its operands' dynamic sizes must meet.

The options vendor and subgroup-size are those of bind-gpu-loops and lower-group-reduce.

before
  func.func @norms(%x: memref<64x4096xf32>, %out: memref<64xf32>) {
    %zero = arith.constant 0.0 : f32
    %squares = memref.alloc() : memref<64x4096xf32>
    linalg.square ins(%x : memref<64x4096xf32>) outs(%squares : memref<64x4096xf32>)
    linalg.fill ins(%zero : f32) outs(%out : memref<64xf32>)
    linalg.reduce { arith.addf } ins(%squares : memref<64x4096xf32>) outs(%out : memref<64xf32>) dimensions = [1]
    return
  }
after
  func.func @norms(...) attributes {passmill.disjoint_buffers
    gpu.launch_func ... @norms_module::@norms
  gpu.func @norms(
    arith.mulf
    gpu.shuffle

unchanged: a private function.
  func.func private @helper(%x: memref<64xf32>, %out: memref<64xf32>) {
    memref.copy %x, %out : memref<64xf32> to memref<64xf32>
    return
  }
)",
    .create = FuseLoops::create,
};

}  // namespace passmill::compiler::portable
