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
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrites/building.h"
#include "compiler/rewrites/flatten_views.h"
#include "compiler/rewrites/spirv_patterns.h"
#include "compiler/rewrites/wide_vectors.h"

namespace passmill::compiler::portable {
namespace {

// All that a Vulkan 1.1 device may offer. The module later declares only what it uses.
spirv::TargetEnvAttr vulkanEnvironment(MLIRContext* context) {
  using enum spirv::Capability;
  using enum spirv::Extension;
  return spirv::TargetEnvAttr::get(
      spirv::VerCapExtAttr::get(
          spirv::Version::V_1_3,
          {Shader, Int8, Int16, Int64, Int64Atomics, Float16, Float64, StorageBuffer8BitAccess,
           StorageBuffer16BitAccess, StoragePushConstant8, StoragePushConstant16, GroupNonUniform,
           GroupNonUniformArithmetic, GroupNonUniformBallot, GroupNonUniformClustered,
           GroupNonUniformShuffle, GroupNonUniformShuffleRelative, GroupNonUniformVote},
          {SPV_KHR_storage_buffer_storage_class, SPV_KHR_8bit_storage, SPV_KHR_16bit_storage},
          context),
      spirv::getDefaultResourceLimits(context), spirv::ClientAPI::Vulkan);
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
    const auto type = cast<MemRefType>(buffer.getType());
    buffer.replaceAllUsesWith(localSpaceOf(type) == gpu::AddressSpace::Workgroup
                                  ? memref::AllocOp::create(builder, type).getResult()
                                  : memref::AllocaOp::create(builder, type).getResult());
  }
  entry.eraseArguments(arguments, entry.getNumArguments() - arguments);
  kernel->setAttr(gpu::GPUFuncOp::getNumWorkgroupAttributionsAttrName(),
                  builder.getI64IntegerAttr(0));
  return success();
}

// GLSL's instruction set lacks these, so they become polynomials or other operations.
LogicalResult expandForVulkan(Operation* root) {
  RewritePatternSet patterns(root->getContext());
  const auto approximated = [](StringRef name) {
    return llvm::is_contained(
        {"math.atan2", "math.cbrt", "math.erf", "math.erfc", "math.expm1", "math.log1p"}, name);
  };
  populateMathF32ExpansionPatterns(patterns, approximated);
  populateMathPolynomialApproximationPatterns(patterns, approximated);
  math::populateExpansionPatterns(patterns, {"exp2", "fpowi"});
  patterns.add(+[](math::TruncOp op, PatternRewriter& rewriter) {
    const Value size = math::AbsFOp::create(rewriter, op.getLoc(), op.getOperand());
    rewriter.replaceOpWithNewOp<math::CopySignOp>(
        op, math::FloorOp::create(rewriter, op.getLoc(), size), op.getOperand());
    return success();
  });
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  SmallVector<Operation*> ops;
  root->walk([&](Operation* op) {
    if (isa_and_present<math::MathDialect, affine::AffineDialect>(op->getDialect()))
      ops.push_back(op);
  });
  if (ops.empty()) return success();
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));

  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<affine::AffineDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation*) { return true; });
  RewritePatternSet lowering(root->getContext());
  populateAffineToStdConversionPatterns(lowering);
  return applyPartialConversion(root, target, std::move(lowering));
}

// Upstream's pattern leaves the results of a loop that does not run undefined.
void guardEmptyLoops(Operation* root) {
  root->walk([](scf::ForOp counted) {
    const std::optional<APInt> trips = counted.getStaticTripCount();
    if (counted.getNumResults() == 0 || (trips && !trips->isZero())) return;
    Builder builder(counted.getLoc(), counted);
    const auto less =
        counted.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
    const Value runs =
        arith::CmpIOp::create(builder, less, counted.getLowerBound(), counted.getUpperBound());
    const SmallVector<Value> results = branch(builder, runs, counted.getInitArgs(), [&] {
      counted->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
      return SmallVector<Value>(counted.getResults());
    });
    for (auto [own, guarded] : llvm::zip(counted.getResults(), results))
      own.replaceAllUsesExcept(guarded, counted->getNextNode());
  });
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
        return environment.allows(spirv::Capability::Kernel)
                   ? spirv::mapMemorySpaceToOpenCLStorageClass(space)
                   : spirv::mapMemorySpaceToVulkanStorageClass(space);
      });
  spirv::convertMemRefTypesAndAttrs(root, converter);
}

// MLIR would widen an element that the environment cannot hold, and so misread the caller's buffer.
LogicalResult checkElementTypes(Operation* root, const SPIRVTypeConverter& types) {
  const auto check = [&](Value value) -> LogicalResult {
    const auto buffer = dyn_cast<MemRefType>(value.getType());
    const Type scalar = getElementTypeOrSelf(getElementTypeOrSelf(value.getType()));
    if (!scalar.isIntOrFloat() ||
        (types.convertType(scalar) && (!buffer || types.convertType(buffer))))
      return success();
    return emitError(value.getLoc())
           << value.getType() << " has no equal in this SPIR-V environment";
  };
  const WalkResult walked = root->walk([&](Block* block) -> WalkResult {
    SmallVector<Value> values(block->getArguments());
    for (Operation& op : *block) llvm::append_range(values, op.getResults());
    return success(llvm::all_of(values, [&](Value value) { return succeeded(check(value)); }));
  });
  return failure(walked.wasInterrupted());
}

LogicalResult convert(Operation* root, bool fully) {
  const spirv::TargetEnvAttr attribute = spirv::lookupTargetEnvOrDefault(root);
  SPIRVConversionOptions options;
  options.emulateLT32BitScalarTypes = false;
  options.emulateUnsupportedFloatTypes = false;
  const SPIRVTypeConverter types(attribute, options);
  mapMemorySpaces(root, types.getTargetEnv());
  if (failed(checkElementTypes(root, types))) return failure();
  if (!types.allows(spirv::Capability::Groups)) {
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
  const std::unique_ptr<ConversionTarget> target = SPIRVConversionTarget::get(attribute);
  return fully ? applyFullConversion(root, *target, std::move(patterns))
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
    if (module.walk([](gpu::GPUFuncOp kernel) { return WalkResult(prepareKernel(kernel)); })
            .wasInterrupted()) {
      return failure();
    }
    module.walk([](gpu::GPUFuncOp kernel) { scalarizeVectorAccesses(kernel); });
    if (signatures_) {
      if (failed(spirv::unrollVectorsInSignatures(module))) return failure();
      unrollCalls(module);
    }
    if (unrolling_ && (failed(spirv::unrollVectorsInFuncBodies(module)) ||
                       failed(scalarizeWideVectors(module)))) {
      return failure();
    }
    flattenViews(module);
    if (failed(expandForVulkan(module))) return failure();
    guardEmptyLoops(module);
    widenConditions(module);
    if (!gpu_modules_) return convert(module, /*fully=*/false);

    // The originals stay, for the launches to refer to.
    SmallVector<Operation*> copies;
    module.walk([&](gpu::GPUModuleOp kernels) {
      OpBuilder builder(kernels);
      Operation* copy = kernels->clone();
      if (nest_) builder.setInsertionPointToStart(kernels.getBody());
      copies.push_back(builder.insert(copy));
    });
    return success(llvm::all_of(
        copies, [](Operation* copy) { return succeeded(convert(copy, /*fully=*/true)); }));
  }

 private:
  Option<bool> signatures_{*this, "run-signature-conversion", llvm::cl::init(true)};
  Option<bool> unrolling_{*this, "run-vector-unrolling", llvm::cl::init(true)};
  Option<bool> gpu_modules_{*this, "convert-gpu-modules", llvm::cl::init(false)};
  Option<bool> nest_{*this, "nest-in-gpu-module", llvm::cl::init(false)};
};

}  // namespace

const OwnPass kConvertToSpirv = {
    .name = "convert-to-spirv",
    .summary = "convert the portable dialects to SPIR-V together",
    .documentation = R"(
Applies to affine, arith, func, gpu, index, math, memref, scf, ub and vector. What it cannot convert
stays as it is; with convert-gpu-modules it is an error.

run-signature-conversion cuts the wide vectors in signatures and calls into vectors of up to 4.
run-vector-unrolling does so in bodies, and turns what is left of them into scalars. With
convert-gpu-modules, each gpu.module gets a spirv.module beside it, or with nest-in-gpu-module inside
it, and nothing else is converted.

A module without spirv.target_env gets that of Vulkan, and a kernel its entry point ABI from its block
size. Several results become one structure. Workgroup and private buffers become variables, and views
become index arithmetic. An index has 32 bits. A barrier orders buffers as well as workgroup memory.
A loop that may not run gets a guard, so that its results are then its initial values.
atan2, cbrt, erf, erfc, expm1 and log1p become polynomials, for up to 32 bits. A type that the
environment does not have is an error, and is never replaced by a wider one.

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
