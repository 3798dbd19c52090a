#include "compiler/targets/spirv/mlir/convert_to_spirv.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h>
#include <mlir/Conversion/FuncToSPIRV/FuncToSPIRV.h>
#include <mlir/Conversion/GPUToSPIRV/GPUToSPIRV.h>
#include <mlir/Conversion/IndexToSPIRV/IndexToSPIRV.h>
#include <mlir/Conversion/MathToSPIRV/MathToSPIRV.h>
#include <mlir/Conversion/MemRefToSPIRV/MemRefToSPIRV.h>
#include <mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h>
#include <mlir/Conversion/UBToSPIRV/UBToSPIRV.h>
#include <mlir/Conversion/VectorToSPIRV/VectorToSPIRV.h>
#include <mlir/Dialect/Affine/Transforms/Transforms.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/MemRef/Transforms/Transforms.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering/origins.h"
#include "compiler/mlir/rewrites/buffers/copies.h"
#include "compiler/mlir/rewrites/vectors/accesses.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/arithmetic.h"
#include "compiler/targets/spirv/mlir/buffers.h"
#include "compiler/targets/spirv/mlir/control_flow.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"
#include "compiler/targets/spirv/mlir/flatten_views.h"
#include "compiler/targets/spirv/mlir/limits.h"
#include "compiler/targets/spirv/mlir/patterns.h"
#include "compiler/targets/spirv/mlir/subgroups.h"
#include "compiler/targets/spirv/mlir/wide_vectors.h"

namespace passmill::compiler::portable {
namespace {

// All that a Vulkan 1.1 device may offer. The module later declares only what it uses.
spirv::TargetEnvAttr vulkanEnvironment(MLIRContext* context) {
  using enum spirv::Capability;
  using enum spirv::Extension;
  return spirv::TargetEnvAttr::get(
      spirv::VerCapExtAttr::get(spirv::Version::V_1_3,
                                {Shader,
                                 Int8,
                                 Int16,
                                 Int64,
                                 Int64Atomics,
                                 Float16,
                                 Float64,
                                 StorageBuffer8BitAccess,
                                 StorageBuffer16BitAccess,
                                 StoragePushConstant8,
                                 StoragePushConstant16,
                                 GroupNonUniform,
                                 GroupNonUniformArithmetic,
                                 GroupNonUniformBallot,
                                 GroupNonUniformClustered,
                                 GroupNonUniformShuffle,
                                 GroupNonUniformShuffleRelative,
                                 GroupNonUniformVote,
                                 SignedZeroInfNanPreserve,
                                 RoundingModeRTE},
                                {SPV_KHR_storage_buffer_storage_class, SPV_KHR_8bit_storage,
                                 SPV_KHR_16bit_storage, SPV_KHR_float_controls},
                                context),
      commonVulkanLimits(context), spirv::ClientAPI::Vulkan);
}

// Gives the kernel an entry point ABI, and its own buffers in the form that the patterns take.
LogicalResult prepareKernel(gpu::GPUFuncOp kernel) {
  if (kernel.isKernel() && !spirv::lookupEntryPointABI(kernel)) {
    const std::optional<BlockSize> block = blockSizeOf(kernel);
    if (!block)
      return kernel.emitOpError("needs known_block_size: Vulkan fixes the block when it compiles");
    kernel->setAttr(spirv::getEntryPointABIAttrName(),
                    spirv::getEntryPointABIAttr(
                        kernel.getContext(), SmallVector<int32_t>(block->begin(), block->end())));
  }
  Block& entry = kernel.front();
  Builder builder = Builder::atBlockBegin(kernel.getLoc(), &entry);
  const size_t arguments = kernel.getArgumentTypes().size();
  for (BlockArgument buffer : entry.getArguments().drop_front(arguments)) {
    builder.setLoc(buffer.getLoc());
    const auto type = cast<MemRefType>(buffer.getType());
    const bool shared = buffer.getArgNumber() < kernel.getFirstPrivateAttributionIndex();
    const MemRefType own =
        MemRefType::Builder(type).setMemorySpace(builder.getAttr<gpu::AddressSpaceAttr>(
            shared ? gpu::AddressSpace::Workgroup : gpu::AddressSpace::Private));
    const Value variable = shared ? memref::AllocOp::create(builder, own).getResult()
                                  : memref::AllocaOp::create(builder, own).getResult();
    buffer.replaceAllUsesWith(builder.createOrFold<memref::MemorySpaceCastOp>(type, variable));
  }
  entry.eraseArguments(arguments, entry.getNumArguments() - arguments);
  kernel->setAttr(gpu::GPUFuncOp::getNumWorkgroupAttributionsAttrName(),
                  builder.getI64IntegerAttr(0));
  return success();
}

// Returns whether there was any operation that `wanted` takes.
bool expand(Operation* root, function_ref<bool(Operation*)> wanted,
            void (&populate)(RewritePatternSet&)) {
  SmallVector<Operation*> ops;
  root->walk([&](Operation* op) {
    if (wanted(op)) ops.push_back(op);
  });
  if (ops.empty()) return false;
  RewritePatternSet patterns(root->getContext());
  populate(patterns);
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
  return true;
}

LogicalResult lowerAffine(Operation* root) {
  const auto isAffine = [](Operation* op) {
    return isa_and_present<affine::AffineDialect>(op->getDialect());
  };
  if (!expand(root, isAffine, affine::populateAffineExpandIndexOpsPatterns)) return success();
  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<affine::AffineDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation*) { return true; });
  RewritePatternSet lowering(root->getContext());
  populateAffineToStdConversionPatterns(lowering);
  return applyPartialConversion(root, target, std::move(lowering));
}

// Before SPIR-V 1.4, each element needs a condition of its own.
void widenConditions(Operation* root) {
  root->walk([](arith::SelectOp select) {
    auto type = dyn_cast<VectorType>(select.getType());
    if (!type || isa<VectorType>(select.getCondition().getType())) return;
    Builder builder(select.getLoc(), select);
    select.getConditionMutable().assign(vector::BroadcastOp::create(
        builder, type.clone(builder.getI1Type()), select.getCondition()));
  });
}

void mapMemorySpaces(Operation* root, const spirv::TargetEnv& environment) {
  spirv::MemorySpaceToStorageClassConverter converter(
      [&](Attribute space) -> std::optional<spirv::StorageClass> {
        if (const auto mapped = dyn_cast_or_null<spirv::StorageClassAttr>(space))
          return mapped.getValue();
        if (const auto named = dyn_cast_or_null<gpu::AddressSpaceAttr>(space)) {
          if (named.getValue() == gpu::AddressSpace::Workgroup)
            return spirv::StorageClass::Workgroup;
          if (named.getValue() == gpu::AddressSpace::Private) return spirv::StorageClass::Function;
          space = {};
        }
        // As AMD and NVIDIA number them: global and constant memory, and private memory.
        if (const auto numbered = dyn_cast_or_null<IntegerAttr>(space)) {
          if (numbered.getInt() == 5) return spirv::StorageClass::Function;
          if (numbered.getInt() == 1 || numbered.getInt() == 4) space = {};
        }
        return environment.allows(spirv::Capability::Kernel)
                   ? spirv::mapMemorySpaceToOpenCLStorageClass(space)
                   : spirv::mapMemorySpaceToVulkanStorageClass(space);
      });
  spirv::convertMemRefTypesAndAttrs(root, converter);
}

// Reports the first value whose type `accepts` refuses.
LogicalResult checkTypes(Operation* root, const Origins& origins,
                         function_ref<bool(Type)> accepts) {
  const WalkResult walked = root->walk<WalkOrder::PreOrder>([&](Operation* op) -> WalkResult {
    SmallVector<Type> types(op->getResultTypes());
    for (Region& region : op->getRegions()) llvm::append_range(types, region.getArgumentTypes());
    const auto* refused = llvm::find_if_not(types, accepts);
    if (refused == types.end()) return WalkResult::advance();
    return origins.refuse(op) << ": it needs " << *refused;
  });
  return failure(walked.wasInterrupted());
}

// MLIR would widen an element that the environment cannot hold, and so misread the caller's buffer.
bool hasEqual(Type type, const SPIRVTypeConverter& types) {
  const Type scalar = getElementTypeOrSelf(getElementTypeOrSelf(type));
  return !scalar.isIntOrFloat() || (isSpirvScalar(scalar) && types.convertType(scalar) &&
                                    (!isa<MemRefType>(type) || types.convertType(type)));
}

// Upstream's unrolling drops the accumulator, and its minima and maxima drop NaN.
bool isPlainSum(vector::ReductionOp reduction) {
  return reduction.getKind() == vector::CombiningKind::ADD && isa<FloatType>(reduction.getType()) &&
         !reduction.getAcc() && !reduction.isMasked() && !isWide(reduction.getSourceVectorType());
}

LogicalResult unrollBodies(ModuleOp module) {
  // Upstream's unrolling crashes on a vector of no dimensions.
  bool dimensionless = false;
  module.walk([&](Operation* op) {
    for (const Type type : op->getResultTypes())
      dimensionless |= isa<VectorType>(type) && cast<VectorType>(type).getRank() == 0;
  });
  if (dimensionless && failed(scalarizeWideVectors(module))) return failure();
  return spirv::unrollVectorsInFuncBodies(module);
}

LogicalResult forEachKernel(Operation* root, function_ref<LogicalResult(gpu::GPUFuncOp)> step) {
  return failure(
      root->walk([&](gpu::GPUFuncOp kernel) { return WalkResult(step(kernel)); }).wasInterrupted());
}

struct Settings {
  // What cannot be converted is an error.
  bool fully;
  bool unrolling;
  bool no_contraction;
};

// Leaves what the patterns convert rightly. Each step may build what a later one takes away.
LogicalResult conform(Operation* root, const spirv::TargetEnv& environment, Settings settings) {
  if (failed(forEachKernel(root, localizeGlobals))) return failure();
  root->walk([&](Operation* op) {
    if (isa<memref::PrefetchOp>(op) || (settings.fully && isa<memref::GlobalOp>(op))) op->erase();
  });
  if (failed(lowerAffine(root))) return failure();
  conformControlFlow(root);
  expandCopies(root);
  expand(root, llvm::IsaPred<memref::ReshapeOp>, memref::populateExpandOpsPatterns);
  const DenseSet<Value> whole_words = argumentsOfWholeWords(root);
  flattenViews(root);
  if (failed(lowerAffine(root))) return failure();
  mapMemorySpaces(root, environment);
  const auto conformOwn = [&](gpu::GPUFuncOp kernel) {
    return conformBuffers(kernel, whole_words);
  };
  if (failed(forEachKernel(root, conformOwn))) return failure();
  conformSubgroupOperations(root);
  expand(root, llvm::IsaPred<arith::ScalingExtFOp, arith::ScalingTruncFOp>,
         arith::populateExpandScalingExtTruncPatterns);
  if (settings.unrolling && failed(scalarizeWideVectors(root))) return failure();
  if (failed(checkIndexConstants(root))) return failure();
  guardEmptyLoops(root);
  expandArithmetic(root);
  replaceEmulatedTypes(root);
  widenConditions(root);
  return success();
}

// The conversion would blame the operation that makes this one's operand.
LogicalResult refuseWideVectors(Operation* root, const Origins& origins) {
  const WalkResult walked = root->walk([&](Operation* op) -> WalkResult {
    const auto isJoined = [](Value value) {
      return isWide(value.getType()) && value.getDefiningOp<vector::FromElementsOp>() &&
             cast<VectorType>(value.getType()).getNumElements() > 1;
    };
    return llvm::any_of(op->getOperands(), isJoined) ? origins.refuse(op) : WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult convert(Operation* root, const Origins& origins, Settings settings) {
  const spirv::TargetEnvAttr attribute = spirv::lookupTargetEnvOrDefault(root);
  SPIRVConversionOptions options;
  options.emulateLT32BitScalarTypes = false;
  options.emulateUnsupportedFloatTypes = false;
  const SPIRVTypeConverter types(attribute, options);
  if (failed(conform(root, types.getTargetEnv(), settings)) ||
      (settings.fully && failed(refuseWideVectors(root, origins))) ||
      failed(checkTypes(root, origins, [&](Type type) { return hasEqual(type, types); }))) {
    return failure();
  }
  // The uniform instructions are OpenCL's.
  if (!types.allows(spirv::Capability::Groups) || types.allows(spirv::Capability::Shader)) {
    root->walk([](gpu::SubgroupReduceOp reduce) { reduce.setUniform(false); });
  }

  RewritePatternSet patterns(root->getContext());
  ScfToSPIRVContext loops;
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToSPIRVPatterns(types, patterns);
  populateBuiltinFuncToSPIRVPatterns(types, patterns);
  populateFuncToSPIRVPatterns(types, patterns);
  populateGPUToSPIRVPatterns(types, patterns);
  index::populateIndexToSPIRVPatterns(types, patterns);
  populateMathToSPIRVPatterns(types, patterns);
  populateMemRefToSPIRVPatterns(types, patterns);
  populateSCFToSPIRVPatterns(types, loops, patterns);
  ub::populateUBToSPIRVConversionPatterns(types, patterns);
  populateVectorToSPIRVPatterns(types, patterns);
  addOwnSpirvPatterns(types, patterns);
  if (settings.no_contraction) addNoContractionPatterns(types, patterns);
  const std::unique_ptr<ConversionTarget> target = SPIRVConversionTarget::get(attribute);
  return settings.fully ? applyFullConversion(root, *target, std::move(patterns))
                        : applyPartialConversion(root, *target, std::move(patterns));
}

class ConvertToSpirv : public ModulePass<ConvertToSpirv, kConvertToSpirv> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertToSpirv)

  ConvertToSpirv() = default;
  ConvertToSpirv(const ConvertToSpirv& other) : ModulePass(other) {}

  void getDependentDialects(DialectRegistry& registry) const override {
    ModulePass::getDependentDialects(registry);
    registry.insert<spirv::SPIRVDialect>();
  }

  LogicalResult transform(ModuleOp module) {
    if (!spirv::lookupTargetEnv(module))
      module->setAttr(spirv::getTargetEnvAttrName(), vulkanEnvironment(&getContext()));
    const auto isFixed = [](Type type) {
      const auto vector = dyn_cast<VectorType>(type);
      return !vector || !vector.isScalable();
    };
    const Origins origins(module, "this SPIR-V environment");
    if (failed(checkTypes(module, origins, isFixed)) ||
        failed(forEachKernel(module, prepareKernel)))
      return failure();
    // Vulkan cannot cast pointers.
    module.walk([](gpu::GPUFuncOp kernel) {
      scalarizeVectorAccesses(kernel, [](VectorType) { return false; });
    });
    scalarizeReductions(module, isPlainSum);
    if (signatures_) {
      if (failed(spirv::unrollVectorsInSignatures(module))) return failure();
      unrollCalls(module);
    }
    if (unrolling_ && failed(unrollBodies(module))) return failure();
    const Settings settings = {
        .fully = gpu_modules_, .unrolling = unrolling_, .no_contraction = no_contraction_};
    if (!gpu_modules_) return convert(module, origins, settings);

    // The originals stay, for the launches to refer to.
    SmallVector<Operation*> copies;
    module.walk([&](gpu::GPUModuleOp kernels) {
      OpBuilder builder(kernels);
      Operation* copy = kernels->clone();
      if (nest_) builder.setInsertionPointToStart(kernels.getBody());
      copies.push_back(builder.insert(copy));
    });
    return success(llvm::all_of(
        copies, [&](Operation* copy) { return succeeded(convert(copy, origins, settings)); }));
  }

 private:
  Option<bool> signatures_{*this, "run-signature-conversion", llvm::cl::init(true)};
  Option<bool> unrolling_{*this, "run-vector-unrolling", llvm::cl::init(true)};
  Option<bool> gpu_modules_{*this, "convert-gpu-modules", llvm::cl::init(false)};
  Option<bool> nest_{*this, "nest-in-gpu-module", llvm::cl::init(false)};
  Option<bool> no_contraction_{*this, "no-contraction", llvm::cl::init(false)};
};

}  // namespace

const OwnPass kConvertToSpirv = {
    .name = "convert-to-spirv",
    .summary = "convert the portable dialects to SPIR-V together",
    .documentation = R"(
Applies to the dialects affine, arith, func, gpu, index, math, memref, scf, ub and vector, and
converts them to the spirv dialect in one step. An operation that cannot be converted stays as it
is, except with convert-gpu-modules, where it is an error.

Options:
- run-signature-conversion splits the vectors in signatures and calls that are too wide for SPIR-V
  into vectors of up to 4 elements.
- run-vector-unrolling does the same in function bodies, and turns any wide vector that is left
  into scalars.
- convert-gpu-modules converts only the gpu.modules. Each gets a spirv.module beside it.
- nest-in-gpu-module puts that spirv.module inside the gpu.module instead.
- no-contraction forbids the driver to fuse or reorder floating-point arithmetic, except where an
  operation has the fast-math flags contract and reassoc.

What it fills in:
- A module without spirv.target_env gets Vulkan's.
- A kernel without an entry point ABI gets one, from its block size.

How the code changes:
- An index has 32 bits.
- A function with several results returns one structure.
- Workgroup and private buffers become variables, and views of buffers become index arithmetic.
- A barrier orders accesses to buffers as well as to workgroup memory.
- A loop that may run zero times goes under a condition, so that its results are then its initial
  values.
- Where SPIR-V's instruction gives another result than MLIR's operation, as for NaN or a negative
  remainder, the operation becomes a formula that gives MLIR's.
- bf16, smaller floats and integers of odd widths are computed in wider types, with the results that
  their own types would give. Any other type that the target environment lacks is an error.

before
  func.func @twice(%x: vector<8xf32>) -> vector<8xf32> {
    %y = arith.addf %x, %x : vector<8xf32>
    return %y : vector<8xf32>
  }
after
  spirv.func @twice(%arg0: vector<4xf32>, %arg1: vector<4xf32>) -> !spirv.struct<(vector<4xf32>, vector<4xf32>)>
    spirv.FAdd %arg0, %arg0
    spirv.FAdd %arg1, %arg1
    spirv.CompositeConstruct
    spirv.ReturnValue

unchanged: what is SPIR-V already.
  module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.0, [Shader], []>, #spirv.resource_limits<>>} {
    spirv.func @same(%x: f32) -> f32 "None" {
      spirv.ReturnValue %x : f32
    }
  }
)",
    .create = ConvertToSpirv::create,
};

}  // namespace passmill::compiler::portable
