#include "compiler/targets/amd/mlir/lowering.h"

#include <mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/targets/amd/mlir/amdgpu_dialect.h"
#include "compiler/targets/amd/mlir/lane_instructions.h"
#include "compiler/targets/amd/mlir/target_attribute.h"

namespace passmill::compiler::portable {
namespace {

constexpr unsigned kPrivateSpace = 5;
constexpr std::array<StringLiteral, 4> kCoarseInF16 = {"math.asin", "math.sinh", "math.tan",
                                                       "math.tanh"};

void numberAmdSpaces(TypeConverter& types) {
  amdgpu::populateCommonGPUTypeAndAttributeConversions(types);
  populateAMDGPUTypeAndAttributeConversions(types);
}

// Upstream has a lowering only for NVIDIA. Printing the message would take a call of the host.
void trapOnFailure(cf::AssertOp assertion) {
  Builder builder(assertion.getLoc(), assertion);
  auto branch = scf::IfOp::create(builder, assertion.getArg(), /*withElseRegion=*/true);
  builder.setInsertionPointToStart(branch.elseBlock());
  LLVM::Trap::create(builder);
  assertion.erase();
}

// AMD's stack has an address space of its own.
void allocatePrivately(LLVM::AllocaOp allocation) {
  const LLVM::LLVMPointerType generic = allocation.getType();
  if (generic.getAddressSpace() != 0) return;
  Builder builder(allocation.getLoc(), allocation.getContext());
  builder.setInsertionPointAfter(allocation);
  Value address = allocation.getResult();
  address.setType(LLVM::LLVMPointerType::get(builder.getContext(), kPrivateSpace));
  auto cast = LLVM::AddrSpaceCastOp::create(builder, generic, address);
  address.replaceUsesWithIf(cast, [&](OpOperand& use) {
    return use.getOwner() != cast &&
           !isa<LLVM::LifetimeStartOp, LLVM::LifetimeEndOp>(use.getOwner());
  });
}

// The translation would limit a kernel that does not know its block to 256 threads.
void allowEveryBlock(LLVM::LLVMFuncOp function) {
  constexpr StringLiteral kSizes = "rocdl.flat_work_group_size";
  if (function->hasAttr("rocdl.kernel") && !function->hasAttr(kSizes) &&
      !function->hasAttr("rocdl.max_flat_work_group_size")) {
    function->setAttr(kSizes, StringAttr::get(function.getContext(), "1,1024"));
  }
}

LogicalResult prepareForAmd(gpu::GPUModuleOp kernels, StringRef chip, const Origins& origins) {
  kernels.walk(trapOnFailure);
  return checkAmdgpuOperations(kernels, chip, origins);
}

std::string conversionPasses(gpu::GPUModuleOp kernels, StringRef chip) {
  const std::string chipset = "chipset=" + chipsetOf(chip);
  const std::string atomics =
      usesDialect(kernels, "amdgpu") ? "amdgpu-emulate-atomics{" + chipset + "}," : "";
  return "gpu.module(" + atomics + "convert-gpu-to-rocdl{runtime=HIP " + chipset +
         " use-bare-ptr-memref-call-conv=true})";
}

void correctConverted(gpu::GPUModuleOp kernels) {
  kernels.walk([](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case(allocatePrivately).Case(allowEveryBlock);
  });
}

}  // namespace

constinit const LlvmLowering kAmdLowering = {
    .number_spaces = numberAmdSpaces,
    .has_malloc = false,
    .math_library = {.coarse_in_f16 = kCoarseInF16, .loses_negative_zero = true},
    .lane_instructions = &kAmdLaneInstructions,
    .register_translation = registerROCDLDialectTranslation,
    .before_conversion = prepareForAmd,
    .conversion_passes = conversionPasses,
    .after_conversion = correctConverted,
    .apply_settings = applyAmdSettings,
};

}  // namespace passmill::compiler::portable
