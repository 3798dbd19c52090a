// MLIR for AMD and NVIDIA: upstream's conversions, and a translation to LLVM IR.
#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/IndexToLLVM/IndexToLLVM.h>
#include <mlir/Conversion/LLVMCommon/MemRefBuilder.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering.h"
#include "compiler/mlir/origins.h"
#include "compiler/mlir/pipeline.h"
#include "compiler/mlir/rewrites/flatten_views.h"
#include "compiler/mlir/rewrites/lane_exchanges.h"
#include "compiler/mlir/rewrites/llvm_arithmetic.h"

namespace passmill::compiler::portable {
namespace {

void loadConversions(MLIRContext& context, bool amd) {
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
  amd ? registerROCDLDialectTranslation(registry) : registerNVVMDialectTranslation(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<LLVM::LLVMDialect>();
  amd ? context.loadDialect<ROCDL::ROCDLDialect>() : context.loadDialect<NVVM::NVVMDialect>();
}

// An external function has the C ABI: a buffer is a pointer to its first element. Upstream would
// pass a descriptor, to a wrapper that nobody defines.
LogicalResult lowerExternalFunctions(gpu::GPUModuleOp kernels, bool amd) {
  MLIRContext* context = kernels.getContext();
  LLVMTypeConverter types(context);
  types.addTypeAttributeConversion([&](BaseMemRefType, gpu::AddressSpaceAttr space) {
    constexpr std::array<int64_t, 3> kNumbers = {1, 3, 5};
    const bool generic = space.getValue() == gpu::AddressSpace::Private && !amd;
    return IntegerAttr::get(IntegerType::get(context, 64),
                            generic ? 0 : kNumbers.at(static_cast<size_t>(space.getValue()) - 1));
  });
  const auto asC = [&](Type type) -> Type {
    const auto buffer = dyn_cast<MemRefType>(type);
    const Type converted = isa<UnrankedMemRefType>(type) ? Type() : types.convertType(type);
    return buffer && converted ? cast<LLVM::LLVMStructType>(converted).getBody().front()
                               : converted;
  };

  for (func::FuncOp declared : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
    if (!declared.isExternal()) continue;
    const SmallVector<Type> inputs = llvm::map_to_vector(declared.getArgumentTypes(), asC);
    const Type result = declared.getNumResults() == 0 ? LLVM::LLVMVoidType::get(context)
                                                      : asC(declared.getResultTypes()[0]);
    if (!result || llvm::is_contained(inputs, Type()) ||
        llvm::any_of(declared.getResultTypes(), llvm::IsaPred<BaseMemRefType>)) {
      return declared.emitOpError("is external, and has a signature that C does not");
    }
    Builder builder(declared.getLoc(), declared);
    auto function = LLVM::LLVMFuncOp::create(builder, declared.getName(),
                                             LLVM::LLVMFunctionType::get(result, inputs));
    kernels.walk([&](func::CallOp call) {
      if (call.getCallee() != declared.getName()) return;
      Builder at(call.getLoc(), call);
      const auto reinterpret = [&](Value value, Type type) {
        return value.getType() == type
                   ? value
                   : UnrealizedConversionCastOp::create(at, type, value).getResult(0);
      };
      const SmallVector<Value> operands =
          llvm::map_to_vector(call.getOperands(), [&](Value operand) {
            const Value converted = reinterpret(operand, types.convertType(operand.getType()));
            const auto buffer = dyn_cast<MemRefType>(operand.getType());
            return buffer ? MemRefDescriptor(converted).bufferPtr(at, call.getLoc(), types, buffer)
                          : converted;
          });
      auto lowered = LLVM::CallOp::create(at, function, operands);
      if (call.getNumResults() > 0)
        call.getResult(0).replaceAllUsesWith(reinterpret(lowered.getResult(), call.getType(0)));
      call.erase();
    });
    declared.erase();
  }
  return success();
}

// No GPU has these. They would fail in LLVM, which no longer knows the line.
bool isImpossible(Operation* op, bool amd) {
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
         (amd && isa<memref::AllocOp, memref::DeallocOp>(op)) || has(isUnsized) ||
         (computes && has(isExoticFloat));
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
  constexpr unsigned kPrivate = 5;
  const LLVM::LLVMPointerType generic = allocation.getType();
  if (generic.getAddressSpace() != 0) return;
  Builder builder(allocation.getLoc(), allocation.getContext());
  builder.setInsertionPointAfter(allocation);
  Value address = allocation.getResult();
  address.setType(LLVM::LLVMPointerType::get(builder.getContext(), kPrivate));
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

LogicalResult fillGaps(gpu::GPUModuleOp kernels, const MlirTarget& target, const Origins& origins) {
  const bool amd = target.dialect == MlirTarget::Dialect::kRocdl;
  expandCopies(kernels);
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    return isImpossible(op, amd) ? origins.refuse(op) : WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();
  lowerLaneExchanges(kernels, target);
  prepareArithmeticForLlvm(kernels, amd);
  if (amd) kernels.walk(trapOnFailure);
  return success();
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

}  // namespace

std::unique_ptr<llvm::Module> lowerToLlvm(ModuleOp module, const MlirTarget& target,
                                          llvm::LLVMContext& context, const JobContext& job) {
  const Origins origins(module, job.target);
  gpu::GPUModuleOp kernels = prepareKernels(module, target, job);
  if (!kernels) return nullptr;
  const bool amd = target.dialect == MlirTarget::Dialect::kRocdl;
  job.watch.start(Stage::kMlir, "load-conversions");
  loadConversions(*module.getContext(), amd);
  job.watch.start(Stage::kMlir, "lower-external-functions");
  if (failed(lowerExternalFunctions(kernels, amd))) return nullptr;
  job.watch.start(Stage::kMlir, "prepare-for-llvm");
  if (failed(fillGaps(kernels, target, origins))) return nullptr;

  bool views = false;
  bool vectors = false;
  bool assembly = false;
  kernels.walk([&](Operation* op) {
    views |= isa<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(op);
    vectors |= op->getName().getDialectNamespace() == "vector";
    assembly |= op->getName().getDialectNamespace() == "nvvm";
  });
  // Setting a pass up takes longer than running it on a kernel, so only those with work to do run.
  std::string pipeline = views ? "expand-strided-metadata,lower-affine," : "";
  if (vectors) pipeline += "convert-vector-to-llvm,";
  pipeline += "convert-scf-to-cf,gpu.module(";
  // MLIR has no name for AMD's generic targets, and needs only their generation.
  const StringRef generation = target.chip.split('-').first;
  const std::string chip =
      target.chip.contains('-') ? (generation + "00").str() : target.chip.str();
  pipeline +=
      amd ? "convert-gpu-to-rocdl{runtime=HIP chipset=" + chip + " " : "convert-gpu-to-nvvm{";
  pipeline += "use-bare-ptr-memref-call-conv=true}),";
  if (assembly && !amd) pipeline += "convert-nvvm-to-llvm,";
  if (failed(runPipeline(module, pipeline + "reconcile-unrealized-casts", job))) return nullptr;

  job.watch.start(Stage::kMlir, "translate-to-llvm");
  if (amd) {
    kernels.walk([](Operation* op) {
      llvm::TypeSwitch<Operation*>(op).Case(allocatePrivately).Case(allowEveryBlock);
    });
  }
  if (failed(checkLowered(kernels, amd ? "rocdl" : "nvvm", origins))) return nullptr;
  origins.keepThoseThatMayFail(kernels);
  return translateModuleToLLVMIR(kernels, context, "module", /*disableVerification=*/true);
}

}  // namespace passmill::compiler::portable
