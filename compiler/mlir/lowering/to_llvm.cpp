#include "compiler/mlir/lowering/to_llvm.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/IndexToLLVM/IndexToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/lowering/external_functions.h"
#include "compiler/mlir/lowering/llvm_atomics.h"
#include "compiler/mlir/lowering/origins.h"
#include "compiler/mlir/lowering/prepare_kernels.h"
#include "compiler/mlir/passes/pipeline.h"
#include "compiler/mlir/rewrites/buffers/copies.h"

namespace passmill::compiler::portable {
namespace {

void loadConversions(MLIRContext& context, const MlirVendor& vendor) {
  DialectRegistry registry;
  arith::registerConvertArithToLLVMInterface(registry);
  cf::registerConvertControlFlowToLLVMInterface(registry);
  index::registerConvertIndexToLLVMInterface(registry);
  registerConvertFuncToLLVMInterface(registry);
  registerConvertMathToLLVMInterface(registry);
  registerConvertMemRefToLLVMInterface(registry);
  ub::registerConvertUBToLLVMInterface(registry);
  vector::registerConvertVectorToLLVMInterface(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  vendor.actions.to_llvm->register_translation(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<LLVM::LLVMDialect>();
  context.getOrLoadDialect(vendor.facts.dialect.name);
}

// No GPU has these. They would fail in LLVM, which no longer knows the line.
bool isImpossible(Operation* op, const LlvmLowering& own) {
  const auto has = [&](function_ref<bool(Type)> wanted) {
    return llvm::any_of(op->getOperandTypes(), wanted) ||
           llvm::any_of(op->getResultTypes(), wanted);
  };
  const auto isUnsized = [](Type type) {
    return (isa<VectorType>(type) && cast<VectorType>(type).isScalable()) ||
           getElementTypeOrSelf(type).isInteger(0);
  };
  const auto isExoticFloat = [](Type type) {
    return isa<Float80Type, Float128Type, FloatTF32Type>(getElementTypeOrSelf(type));
  };
  const bool computes =
      isa<vector::ReductionOp, vector::FMAOp, memref::AtomicRMWOp>(op) ||
      (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
       !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op)) ||
      (isa<LLVM::FastmathFlagsInterface>(op) &&
       !isa<LLVM::CallOp, LLVM::SelectOp, LLVM::FNegOp, LLVM::FAbsOp, LLVM::CopySignOp>(op)) ||
      isa<LLVM::FPExtOp, LLVM::FPTruncOp, LLVM::FPToSIOp, LLVM::FPToUIOp, LLVM::SIToFPOp,
          LLVM::UIToFPOp>(op);
  // What is left of these needs malloc, or the CPU's runtime library.
  return isa<vector::PrintOp, vector::VectorScaleOp, memref::CopyOp>(op) ||
         (!own.has_malloc && isa<memref::AllocOp, memref::DeallocOp>(op)) || has(isUnsized) ||
         (computes && has(isExoticFloat));
}

// convert-vector-to-llvm knows memory spaces only by number. A buffer has the same descriptor
// either way, so the casts go away.
void numberSpacesForVectors(gpu::GPUModuleOp kernels, const LlvmLowering& own) {
  TypeConverter spaces;
  own.number_spaces(spaces);
  const auto numbered = [&](Type type) -> Type {
    const auto buffer = dyn_cast<MemRefType>(type);
    if (!buffer || !buffer.getMemorySpace()) return type;
    const std::optional<Attribute> number =
        spaces.convertTypeAttribute(buffer, buffer.getMemorySpace());
    return number ? MemRefType(MemRefType::Builder(buffer).setMemorySpace(*number)) : buffer;
  };
  kernels.walk([&](Operation* op) {
    if (!isa_and_present<vector::VectorDialect>(op->getDialect())) return;
    Builder builder(op->getLoc(), op);
    for (OpOperand& use : op->getOpOperands()) {
      if (const Type type = numbered(use.get().getType()); type != use.get().getType())
        use.set(UnrealizedConversionCastOp::create(builder, type, use.get()).getResult(0));
    }
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      const Type named = result.getType();
      if (numbered(named) == named) continue;
      result.setType(numbered(named));
      auto back = UnrealizedConversionCastOp::create(builder, named, result);
      result.replaceAllUsesExcept(back.getResult(0), back);
    }
  });
}

LogicalResult fillGaps(gpu::GPUModuleOp kernels, const MlirTarget& target, const Origins& origins) {
  const LlvmLowering& own = *target.vendor->actions.to_llvm;
  expandCopies(kernels);
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    return isImpossible(op, own) ? origins.refuse(op) : WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();
  lowerLaneExchanges(kernels, *own.lane_instructions, target);
  prepareArithmeticForLlvm(kernels, own.math_library);
  numberSpacesForVectors(kernels, own);
  return own.before_conversion(kernels, target.chip, origins);
}

// Setting a pass up takes longer than running it on a kernel, so only those with work to do run.
std::string conversionPipeline(gpu::GPUModuleOp kernels, const MlirTarget& target) {
  bool views = false;
  bool vectors = false;
  kernels.walk([&](Operation* op) {
    views |= isa<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(op);
    vectors |= op->getName().getDialectNamespace() == "vector";
  });
  const LlvmLowering& own = *target.vendor->actions.to_llvm;
  std::string pipeline = own.first_passes(kernels).str();
  if (views) pipeline += "expand-strided-metadata,lower-affine,";
  if (vectors) pipeline += "convert-vector-to-llvm,";
  return pipeline + "convert-scf-to-cf," + own.conversion_passes(kernels, target.chip) +
         ",reconcile-unrealized-casts";
}

LogicalResult checkLowered(gpu::GPUModuleOp kernels, StringRef own_dialect,
                           const Origins& origins) {
  // A cast is left only because of some other operation.
  Operation* culprit = nullptr;
  kernels.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    const StringRef dialect = op->getName().getDialectNamespace();
    if (dialect != "llvm" && dialect != own_dialect &&
        (culprit == nullptr || isa<UnrealizedConversionCastOp>(culprit))) {
      culprit = op;
    }
  });
  return culprit == nullptr ? origins.verify(kernels) : origins.refuse(culprit);
}

// Upstream defines dynamic workgroup memory as a variable of no size, which NVIDIA's back end lays
// over the static ones. It must be a declaration, and a single one, since LLVM takes two variables
// not to overlap.
void declareDynamicMemory(llvm::Module& module) {
  constexpr unsigned kWorkgroupSpace = 3;
  llvm::Align alignment(16);
  llvm::GlobalVariable* memory = nullptr;
  for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(module.globals())) {
    if (variable.getAddressSpace() != kWorkgroupSpace || !variable.getValueType()->isEmptyTy())
      continue;
    alignment = std::max(alignment, variable.getAlign().valueOrOne());
    if (memory == nullptr) {
      memory = &variable;
    } else {
      variable.replaceAllUsesWith(memory);
      variable.eraseFromParent();
    }
  }
  if (memory == nullptr) return;
  memory->setInitializer(nullptr);
  memory->setLinkage(llvm::GlobalValue::ExternalLinkage);
  memory->setAlignment(alignment);
}

// Otherwise LLVM may copy an instruction that lanes run together, such as mma.sp.sync, into both
// sides of a branch. It takes the mark from a function that turns out not to need it.
void markConvergent(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && !function.use_empty()) function.setConvergent();
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = dyn_cast<llvm::CallInst>(&instruction);
      if (call != nullptr && call->isInlineAsm()) call->setConvergent();
    }
  }
}

}  // namespace

std::unique_ptr<llvm::Module> translateToLlvm(ModuleOp module, const MlirTarget& target,
                                              const TargetSettings& settings, const JobContext& job,
                                              llvm::LLVMContext& context, KernelTable& table) {
  const MlirVendor& vendor = *target.vendor;
  const LlvmLowering& own = *vendor.actions.to_llvm;
  const Origins origins(module, job.target);
  gpu::GPUModuleOp kernels =
      prepareKernels(module, vendor.facts, {.simplify_module = prepareAtomicsForLlvm}, job, table);
  if (!kernels) return nullptr;
  job.watch.start(Stage::kMlir, "load-conversions");
  loadConversions(*module.getContext(), vendor);
  job.watch.start(Stage::kMlir, "lower-external-functions");
  if (failed(lowerExternalFunctions(kernels, own.number_spaces))) return nullptr;
  job.watch.start(Stage::kMlir, "prepare-for-llvm");
  if (failed(fillGaps(kernels, target, origins)) ||
      failed(runPipeline(module, conversionPipeline(kernels, target), job))) {
    return nullptr;
  }

  job.watch.start(Stage::kMlir, "translate-to-llvm");
  own.after_conversion(kernels);
  if (failed(checkLowered(kernels, vendor.facts.dialect.name, origins))) return nullptr;
  origins.keepThoseThatMayFail(kernels);
  std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(kernels, context, "module", /*disableVerification=*/true);
  if (translated == nullptr) return nullptr;
  declareDynamicMemory(*translated);
  markConvergent(*translated);
  own.apply_settings(settings, *translated);
  return translated;
}

}  // namespace passmill::compiler::portable
