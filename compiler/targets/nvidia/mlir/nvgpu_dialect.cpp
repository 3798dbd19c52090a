#include "compiler/targets/nvidia/mlir/nvgpu_dialect.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/NVGPU/IR/NVGPUDialect.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

// Of the workgroup memory that the operation is given, in bytes.
int64_t alignmentFor(Operation* op) {
  for (const Type type : op->getOperandTypes()) {
    // The longest pattern of a swizzle repeats after 1,024 bytes.
    if (const auto map = dyn_cast<nvgpu::TensorMapDescriptorType>(type))
      return map.getSwizzle() == nvgpu::TensorMapSwizzleKind::SWIZZLE_NONE ? 128 : 1024;
  }
  return 16;
}

void raiseAlignment(Value root, int64_t bytes) {
  const auto raised = [&](Attribute old) {
    const auto given = dyn_cast_or_null<IntegerAttr>(old);
    return OpBuilder(root.getContext())
        .getI64IntegerAttr(std::max(bytes, given ? given.getInt() : 0));
  };
  if (auto use = root.getDefiningOp<memref::GetGlobalOp>()) {
    auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(use, use.getNameAttr());
    global.setAlignmentAttr(raised(global.getAlignmentAttr()));
    return;
  }
  auto kernel = dyn_cast<gpu::GPUFuncOp>(root.getParentBlock()->getParentOp());
  if (!kernel || !llvm::is_contained(kernel.getWorkgroupAttributions(), root)) return;
  const unsigned position =
      cast<BlockArgument>(root).getArgNumber() - kernel.getFirstWorkgroupAttributionIndex();
  const auto name = StringAttr::get(root.getContext(), "llvm.align");
  kernel.setWorkgroupAttributionAttr(position, name,
                                     raised(kernel.getWorkgroupAttributionAttr(position, name)));
}

void alignWorkgroupMemory(Operation* op) {
  for (const Value operand : op->getOperands()) {
    if (!isa<MemRefType>(operand.getType())) continue;
    for (const Value root : rootsOf(operand)) {
      if (localSpaceOf(root.getType()) == gpu::AddressSpace::Workgroup)
        raiseAlignment(root, alignmentFor(op));
    }
  }
}

// Upstream converts the uses of a tensor map, but not the signature that it comes through.
void passTensorMapsAsPointers(gpu::GPUFuncOp kernel) {
  SmallVector<Type> inputs(kernel.getArgumentTypes());
  Builder builder = Builder::atBlockBegin(kernel.getLoc(), &kernel.front());
  for (auto [type, argument] : llvm::zip(inputs, kernel.getArguments())) {
    if (!isa<nvgpu::TensorMapDescriptorType>(type)) continue;
    auto map = UnrealizedConversionCastOp::create(builder, type, argument);
    argument.replaceAllUsesExcept(map.getResult(0), map);
    type = builder.getType<LLVM::LLVMPointerType>();
    argument.setType(type);
  }
  kernel.setType(builder.getFunctionType(inputs, kernel.getResultTypes()));
}

bool isUnknownAccumulator(Type type) {
  const auto accumulator = dyn_cast<nvgpu::WarpgroupAccumulatorType>(type);
  if (!accumulator) return false;
  const Type element = accumulator.getFragmented().getElementType();
  return accumulator.getFragmented().getRank() != 2 ||
         (!element.isF32() && !element.isF16() && !element.isInteger(32));
}

}  // namespace

LogicalResult prepareNvgpuOperations(gpu::GPUModuleOp kernels, const Origins& origins) {
  if (kernels.getContext()->getLoadedDialect<nvgpu::NVGPUDialect>() == nullptr) return success();
  kernels.walk(passTensorMapsAsPointers);
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    if (!isa_and_present<nvgpu::NVGPUDialect>(op->getDialect())) return WalkResult::advance();
    if (isa<nvgpu::TmaCreateDescriptorOp>(op))
      return origins.refuse(op) << ": only a host can make a tensor map; pass it as an argument";
    if (llvm::any_of(op->getResultTypes(), isUnknownAccumulator))
      return origins.refuse(op) << ": an accumulator is a matrix of f16, f32 or i32";
    alignWorkgroupMemory(op);
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
