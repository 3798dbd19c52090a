#include "compiler/targets/spirv/mlir/to_vulkan.h"

#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/SPIRV/Serialization.h>

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering/prepare_kernels.h"
#include "compiler/mlir/passes/pipeline.h"
#include "compiler/targets/spirv/binary.h"
#include "compiler/targets/spirv/mlir/chosen_buffers.h"
#include "compiler/targets/spirv/mlir/control_flow.h"
#include "compiler/targets/spirv/mlir/declarations.h"
#include "compiler/targets/spirv/mlir/interface.h"
#include "compiler/targets/spirv/mlir/limits.h"
#include "compiler/targets/spirv/mlir/linear_block.h"
#include "compiler/targets/spirv/mlir/patterns.h"
#include "compiler/targets/spirv/mlir/vector_buffers.h"
#include "support/text.h"

namespace passmill::compiler::portable {
namespace {

// What the conversion to SPIR-V forgets of a kernel.
struct Source {
  DeclaredArguments arguments;
  // All its arithmetic has the flags nnan, ninf and nsz.
  bool ordinary_numbers = false;
};
using Sources = llvm::StringMap<Source>;

// Leaves kernels that call nothing, or fails.
LogicalResult inlineEverything(ModuleOp module) {
  if (failed(liftBranches(module))) return failure();
  inlineCalls(module);
  const WalkResult walked = module.walk([](Operation* op) -> WalkResult {
    if (isa<cf::AssertOp>(op) && op->getParentOfType<gpu::GPUModuleOp>())
      return op->emitOpError("cannot be compiled for Vulkan, which has no way to stop a kernel");
    auto call = dyn_cast<CallOpInterface>(op);
    auto callee = call ? dyn_cast_or_null<FunctionOpInterface>(call.resolveCallable()) : nullptr;
    if (!callee) return WalkResult::advance();
    if (callee.isExternal())
      return op->emitError("Vulkan has no libraries, so '") << callee.getName() << "' needs a body";
    if (isa<func::CallOp>(op) && op->getParentOfType<gpu::GPUModuleOp>())
      return op->emitOpError("is recursive, which Vulkan does not allow");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

// Arithmetic on floats that has no place for fast-math flags.
bool computesWithoutFlags(Operation* op) {
  return isa<gpu::SubgroupReduceOp, memref::AtomicRMWOp, vector::FMAOp>(op) &&
         isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
}

Source sourceOf(gpu::GPUFuncOp kernel) {
  using enum arith::FastMathFlags;
  bool any = false;
  bool all = true;
  kernel.walk([&](Operation* op) {
    auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
    if (!flagged && !computesWithoutFlags(op)) return;
    const arith::FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
    any = true;
    all &= flags && arith::bitEnumContainsAll(flags.getValue(), nnan | ninf | nsz);
  });
  Source source = {.arguments = {}, .ordinary_numbers = any && all};
  for (const auto [position, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    source.arguments.types.push_back(type);
    if (kernel.getArgAttr(position, "llvm.noalias")) source.arguments.noalias.insert(position);
  }
  return source;
}

// SPIR-V cannot allow fusing and forbid reordering, so what may only be fused is fused here.
void applyContraction(gpu::GPUModuleOp kernels, v1::FpContract mode) {
  if (mode == v1::FP_CONTRACT_OFF) return;
  SmallVector<Operation*> sums;
  kernels.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<arith::AddFOp, arith::SubFOp, arith::MulFOp>(
        [&](auto one) {
          if (mode == v1::FP_CONTRACT_FAST) one.setFastmath(one.getFastmath() | kFusesAndReorders);
          if (isa<arith::AddFOp>(op) &&
              (one.getFastmath() & kFusesAndReorders) == arith::FastMathFlags::contract) {
            sums.push_back(op);
          }
        });
  });
  if (sums.empty()) return;
  RewritePatternSet patterns(kernels.getContext());
  populateUpliftToFMAPatterns(patterns);
  (void)applyOpPatternsGreedily(sums, std::move(patterns));
}

// On Vulkan, a kernel's entry point ABI is what fixes its block.
LogicalResult adoptEntryPointBlock(gpu::GPUFuncOp kernel) {
  const spirv::EntryPointABIAttr abi = spirv::lookupEntryPointABI(kernel);
  if (!abi || !abi.getWorkgroupSize() || abi.getWorkgroupSize().size() != 3) return success();
  const std::optional<BlockSize> block = blockSizeOf(kernel);
  if (block && !llvm::equal(*block, abi.getWorkgroupSize().asArrayRef()))
    return kernel.emitOpError("has another block size in its spirv.entry_point_abi");
  kernel.setKnownBlockSizeAttr(abi.getWorkgroupSize());
  return success();
}

bool holdsBuffers(Type type) { return isa<BaseMemRefType>(getElementTypeOrSelf(type)); }

LogicalResult simplifyForVulkan(gpu::GPUFuncOp kernel) {
  const WalkResult walked = kernel.walk([](Operation* op) -> WalkResult {
    if (llvm::none_of(op->getOperandTypes(), holdsBuffers)) return WalkResult::advance();
    return op->emitOpError("uses a buffer of buffers, which Vulkan does not have");
  });
  if (walked.wasInterrupted()) return failure();
  // Their alignments mean nothing where there are no addresses.
  kernel.removeWorkgroupAttribAttrsAttr();
  kernel.removePrivateAttribAttrsAttr();
  numberChosenBuffers(kernel);
  return makeBlockLinear(kernel);
}

LogicalResult convertKernels(ModuleOp module, const VendorFacts& vendor, const JobContext& job,
                             KernelTable& table, Sources& sources) {
  gpu::GPUModuleOp kernels = prepareKernels(
      module, vendor,
      {.before_planning = adoptEntryPointBlock, .simplify_kernel = simplifyForVulkan}, job, table);
  if (!kernels) return failure();
  for (Operation& op : llvm::make_early_inc_range(*kernels.getBody())) {
    if (auto kernel = dyn_cast<gpu::GPUFuncOp>(op); kernel && kernel.isKernel()) {
      Source& source = sources[kernel.getName()] = sourceOf(kernel);
      // The interface is the plan's, whatever the attributes say.
      kernel.removeArgAttrsAttr();
      source.arguments.twins = addVectorTwins(kernel);
    } else if (isa<gpu::GPUFuncOp, func::FuncOp>(op) &&
               SymbolTable::symbolKnownUseEmpty(&op, kernels)) {
      op.erase();
    }
  }
  applyContraction(kernels, job.options.fp_contract());
  return runPipeline(module, "convert-to-spirv{convert-gpu-modules=true no-contraction=true}", job);
}

// The one spirv.module, which the input may have brought itself.
spirv::ModuleOp convertModule(ModuleOp module, const VendorFacts& vendor, const JobContext& job,
                              KernelTable& table, Sources& sources) {
  SmallVector<spirv::ModuleOp> converted;
  const auto find = [&] {
    module.walk([&](spirv::ModuleOp found) { converted.push_back(found); });
  };
  find();
  if (converted.empty()) {
    if (failed(convertKernels(module, vendor, job, table, sources))) return {};
    find();
  }
  if (converted.size() != 1)
    module.emitError("has several spirv.module operations, and a binary is one");
  return converted.size() == 1 ? converted.front() : spirv::ModuleOp();
}

v1::Kernel& addKernel(StringRef name, KernelTable& table) {
  v1::Kernel& kernel = *table.kernels.Add();
  kernel.set_name(validUtf8(name));
  kernel.set_symbol(kernel.name());
  return kernel;
}

}  // namespace

LogicalResult lowerToVulkan(ModuleOp module, const MlirTarget& target, const JobContext& job,
                            KernelTable& table, std::string& binary) {
  job.watch.start(Stage::kMlir, "inline-calls");
  if (failed(inlineEverything(module))) return failure();
  Sources sources;
  spirv::ModuleOp spirv = convertModule(module, target.vendor->facts, job, table, sources);
  if (!spirv) return failure();

  job.watch.start(Stage::kMlir, "lower-interface");
  for (spirv::EntryPointOp entry : spirv.getOps<spirv::EntryPointOp>())
    addKernel(entry.getFn(), table);
  for (spirv::FuncOp function : spirv.getOps<spirv::FuncOp>()) {
    if (!function->hasAttr(spirv::getEntryPointABIAttrName())) continue;
    const Source& source = sources[function.getName()];
    v1::Kernel& kernel = addKernel(function.getName(), table);
    if (failed(lowerInterface(function, source.arguments, kernel, table))) return failure();
    requestFloatModes(function, source.ordinary_numbers);
  }
  if (job.options.fp_contract() == v1::FP_CONTRACT_OFF) {
    spirv.walk([](Operation* op) {
      if (isa<spirv::FAddOp, spirv::FSubOp, spirv::FMulOp>(op))
        op->setAttr("no_contraction", UnitAttr::get(op->getContext()));
    });
  }
  spirv->moveBefore(module.getBody(), module.getBody()->begin());
  while (Operation* other = spirv->getNextNode()) other->erase();
  if (spirv::lookupTargetEnv(spirv)) {
    if (failed(runPipeline(module, "spirv.module(spirv-lower-abi-attrs,spirv-update-vce)", job)) ||
        failed(completeDeclarations(spirv))) {
      return failure();
    }
  }

  job.watch.start(Stage::kCodegen, "serialize-spirv");
  SmallVector<uint32_t> words;
  if (failed(mlir::verify(spirv)) || failed(spirv::serialize(spirv, words))) return failure();
  binary.assign(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t));
  return checkVulkanLimits(spirv, khronos::kernelsOfSpirv(binary));
}

}  // namespace passmill::compiler::portable
