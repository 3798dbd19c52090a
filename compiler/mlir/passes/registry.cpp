#include "compiler/mlir/passes/registry.h"

#include <mlir/Conversion/Passes.h>
#include <mlir/Dialect/Affine/Transforms/Passes.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/GPU/Transforms/Passes.h>
#include <mlir/Dialect/Index/IR/IndexDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/MemRef/Transforms/Passes.h>
#include <mlir/Dialect/SCF/Transforms/Passes.h>
#include <mlir/Dialect/Vector/Transforms/Passes.h>
#include <mlir/Transforms/Passes.h>

#include <array>

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

const std::array kOwnPasses = {&kBindGpuLoops,       &kBufferizeTensors, &kFuseKernels,
                               &kFuseLoops,          &kLowerGroupReduce, &kLowerReductions,
                               &kResultsToOutParams, &kShallowStore,     &kShrinkGpuBuffers};

// A pass belongs here if it keeps the program's meaning, prints nothing, and no option of its names
// a file, a tool or a pipeline. The target's lowering is not the request's to choose.
constexpr std::array kAllowedUpstream = {"affine-loop-coalescing",
                                         "affine-loop-fusion",
                                         "affine-loop-invariant-code-motion",
                                         "affine-loop-normalize",
                                         "affine-loop-tile",
                                         "affine-loop-unroll",
                                         "affine-scalrep",
                                         "affine-simplify-structures",
                                         "arith-expand",
                                         "arith-unsigned-when-equivalent",
                                         "canonicalize",
                                         "control-flow-sink",
                                         "convert-parallel-loops-to-gpu",
                                         "convert-vector-to-scf",
                                         "cse",
                                         "expand-strided-metadata",
                                         "fold-memref-alias-ops",
                                         "gpu-eliminate-barriers",
                                         "gpu-kernel-outlining",
                                         "gpu-launch-sink-index-computations",
                                         "gpu-map-parallel-loops",
                                         "int-range-optimizations",
                                         "loop-invariant-code-motion",
                                         "lower-affine",
                                         "lower-vector-mask",
                                         "lower-vector-multi-reduction",
                                         "mem2reg",
                                         "reconcile-unrealized-casts",
                                         "sccp",
                                         "scf-for-loop-canonicalization",
                                         "scf-for-loop-peeling",
                                         "scf-parallel-loop-fusion",
                                         "scf-parallel-loop-tiling",

                                         "sroa",
                                         "strip-debuginfo",
                                         "symbol-dce"};

}  // namespace

DialectRegistry knownDialects() {
  DialectRegistry registry;
  registry
      .insert<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              gpu::GPUDialect, index::IndexDialect, LLVM::LLVMDialect, math::MathDialect,
              memref::MemRefDialect, scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  registerTensorDialects(registry);
  for (const MlirVendor* vendor : mlirVendors()) vendor->actions.register_dialect(registry);
  return registry;
}

void registerPasses() {
  [[maybe_unused]] static const bool registered = [] {
    for (const OwnPass* pass : ownPasses()) registerPass(pass->create);
    for (const MlirVendor* vendor : mlirVendors()) vendor->actions.register_passes();
    registerTransformsPasses();
    affine::registerAffinePasses();
    arith::registerArithPasses();
    memref::registerExpandStridedMetadataPass();
    memref::registerFoldMemRefAliasOpsPass();
    registerSCFPasses();
    vector::registerVectorPasses();
    registerGpuEliminateBarriers();
    registerGpuKernelOutliningPass();
    registerGpuLaunchSinkIndexComputationsPass();
    registerGpuMapParallelLoopsPass();
    registerConvertParallelLoopToGpuPass();
    registerConvertVectorToLLVMPass();
    registerConvertVectorToSCF();
    registerLowerAffinePass();
    registerReconcileUnrealizedCastsPass();
    registerSCFToControlFlowPass();
    return true;
  }();
}

ArrayRef<const OwnPass*> ownPasses() {
  static const std::vector<const OwnPass*> sorted = [] {
    std::vector<const OwnPass*> all(kOwnPasses.begin(), kOwnPasses.end());
    for (const MlirVendor* vendor : mlirVendors())
      llvm::append_range(all, vendor->facts.own_passes);
    llvm::sort(all,
               [](const OwnPass* a, const OwnPass* b) { return StringRef(a->name) < b->name; });
    return all;
  }();
  return sorted;
}

ArrayRef<StringRef> allowedUpstreamPasses() {
  static const std::vector<StringRef> sorted = [] {
    std::vector<StringRef> all(kAllowedUpstream.begin(), kAllowedUpstream.end());
    for (const MlirVendor* vendor : mlirVendors())
      llvm::append_range(all, vendor->facts.allowed_passes);
    llvm::sort(all);
    return all;
  }();
  return sorted;
}

bool isAllowedPass(StringRef name) {
  return llvm::is_contained(allowedUpstreamPasses(), name) ||
         llvm::any_of(ownPasses(), [&](const OwnPass* pass) { return pass->name == name; });
}

}  // namespace passmill::compiler::portable
