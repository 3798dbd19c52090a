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
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering.h"
#include "compiler/mlir/pipeline.h"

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
  if (amd) context.loadDialect<ROCDL::ROCDLDialect>();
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

// Upstream's takes the width for a power of two, and the last wave of a block may have any.
void lowerAmdShuffles(gpu::GPUModuleOp kernels) {
  kernels.walk([](gpu::ShuffleOp shuffle) {
    if (shuffle.getMode() != gpu::ShuffleMode::IDX || !shuffle.getValue().getType().isInteger(32))
      return;
    Builder builder(shuffle.getLoc(), shuffle);
    const Value byte = arith::MulIOp::create(builder, shuffle.getOffset(),
                                             arith::ConstantIntOp::create(builder, 4, 32));
    shuffle.replaceAllUsesWith(ValueRange{
        ROCDL::DsBpermuteOp::create(builder, builder.getI32Type(), byte, shuffle.getValue()),
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, shuffle.getOffset(),
                              shuffle.getWidth())});
    shuffle.erase();
  });
}

// Upstream's conversion for NVIDIA has no pattern for it.
void lowerTruncations(gpu::GPUModuleOp kernels) {
  kernels.walk([](math::TruncOp op) {
    if (LLVM::isCompatibleType(op.getType()))
      IRRewriter(op).replaceOpWithNewOp<LLVM::FTruncOp>(op, op.getOperand());
  });
}

LogicalResult checkLowered(gpu::GPUModuleOp kernels, StringRef own_dialect, StringRef target) {
  // A cast is left only because of some other operation.
  Operation* culprit = nullptr;
  kernels.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    const StringRef dialect = op->getName().getDialectNamespace();
    if (dialect != "llvm" && dialect != own_dialect &&
        (culprit == nullptr || isa<UnrealizedConversionCastOp>(culprit))) {
      culprit = op;
    }
  });
  return culprit == nullptr ? success() : culprit->emitOpError("cannot be compiled for ") << target;
}

}  // namespace

std::unique_ptr<llvm::Module> lowerToLlvm(ModuleOp module, const MlirTarget& target,
                                          llvm::LLVMContext& context, const JobContext& job) {
  gpu::GPUModuleOp kernels = prepareKernels(module, target, job);
  if (!kernels) return nullptr;
  const bool amd = target.dialect == MlirTarget::Dialect::kRocdl;
  job.watch.start(Stage::kMlir, "load-conversions");
  loadConversions(*module.getContext(), amd);
  job.watch.start(Stage::kMlir, "lower-external-functions");
  if (failed(lowerExternalFunctions(kernels, amd))) return nullptr;
  amd ? lowerAmdShuffles(kernels) : lowerTruncations(kernels);

  bool views = false;
  bool vectors = false;
  bool divisions = false;
  bool assembly = false;
  kernels.walk([&](Operation* op) {
    views |= isa<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(op);
    vectors |= op->getName().getDialectNamespace() == "vector";
    divisions |= isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
    assembly |= op->getName().getDialectNamespace() == "nvvm";
  });
  // Setting a pass up takes longer than running it on a kernel, so only those with work to do run.
  std::string pipeline = views ? "expand-strided-metadata,lower-affine," : "";
  if (vectors) pipeline += "convert-vector-to-llvm,";
  if (divisions) pipeline += "arith-expand,";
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
  if (failed(checkLowered(kernels, amd ? "rocdl" : "nvvm", job.target))) return nullptr;
  return translateModuleToLLVMIR(kernels, context, "module", /*disableVerification=*/true);
}

}  // namespace passmill::compiler::portable
