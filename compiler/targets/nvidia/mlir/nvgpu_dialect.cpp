#include "compiler/targets/nvidia/mlir/nvgpu_dialect.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/NVGPU/IR/NVGPUDialect.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering/higher_dialects.h"
#include "compiler/mlir/rewrites/vectors/scalars.h"

namespace passmill::compiler::portable {
namespace {

// Dynamic workgroup memory has it anyway.
constexpr int64_t kLeastAlignment = 16;

// Of the workgroup memory that the operation is given, in bytes.
int64_t alignmentFor(Operation* op) {
  for (const Type type : op->getOperandTypes()) {
    // The longest pattern of a swizzle repeats after 1,024 bytes.
    if (const auto map = dyn_cast<nvgpu::TensorMapDescriptorType>(type))
      return map.getSwizzle() == nvgpu::TensorMapSwizzleKind::SWIZZLE_NONE ? 128 : 1024;
  }
  return kLeastAlignment;
}

// Every workgroup variable of no size stands for dynamic memory, which gets the largest alignment.
void alignDynamicMemory(gpu::DynamicSharedMemoryOp memory, int64_t bytes) {
  auto kernels = memory->getParentOfType<gpu::GPUModuleOp>();
  Builder builder(memory.getLoc(), memory.getContext());
  SymbolTable(kernels).insert(memref::GlobalOp::create(
      builder, "dynamic_memory", builder.getStringAttr("private"),
      cast<MemRefType>(memory.getType().clone(ArrayRef<int64_t>{0})), builder.getUnitAttr(),
      /*constant=*/false, builder.getI64IntegerAttr(bytes)));
}

void raiseAlignment(Value root, int64_t bytes) {
  if (auto memory = root.getDefiningOp<gpu::DynamicSharedMemoryOp>()) {
    if (bytes > kLeastAlignment) alignDynamicMemory(memory, bytes);
    return;
  }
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

// Upstream lowers the products of the other types. Each row of a fragment is one register.
void lowerBf16Product(nvgpu::MmaSyncOp product) {
  if (!product.getMatrixA().getType().getElementType().isBF16() ||
      !product.getType().getElementType().isF32()) {
    return;
  }
  Builder builder(product.getLoc(), product);
  const auto registers = [&](TypedValue<VectorType> fragment) {
    return llvm::map_to_vector(llvm::seq(fragment.getType().getDimSize(0)), [&](int64_t row) {
      return Value(LLVM::BitcastOp::create(builder, builder.getI32Type(),
                                           vector::ExtractOp::create(builder, fragment, row)));
    });
  };
  const SmallVector<Value> a = registers(product.getMatrixA());
  const SmallVector<Value> b = registers(product.getMatrixB());
  SmallVector<Value> sums = scalarsOf(builder, product.getMatrixC());
  const Value all = NVVM::MmaOp::create(
      builder,
      LLVM::LLVMStructType::getLiteral(builder.getContext(),
                                       SmallVector<Type>(sums.size(), builder.getF32Type())),
      a, b, sums, product.getMmaShapeAsArray(), std::nullopt, std::nullopt,
      std::array{NVVM::MMATypes::bf16, NVVM::MMATypes::bf16},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (auto [position, sum] : llvm::enumerate(sums))
    sum = LLVM::ExtractValueOp::create(builder, all, static_cast<int64_t>(position));
  product.replaceAllUsesWith(join(builder, product.getType(), sums));
  product.erase();
}

bool isUnknownAccumulator(Type type) {
  const auto accumulator = dyn_cast<nvgpu::WarpgroupAccumulatorType>(type);
  if (!accumulator) return false;
  const Type element = accumulator.getFragmented().getElementType();
  return accumulator.getFragmented().getRank() != 2 ||
         (!element.isF32() && !element.isF16() && !element.isInteger(32));
}

// Upstream steps from one instruction's part of the operands to the next's as for one layout,
// whichever they have.
bool hasRightSteps(nvgpu::WarpgroupMmaOp product) {
  const MemRefType a = product.getDescriptorA().getType().getTensor();
  const int64_t bits = a.getElementTypeBitWidth();
  const bool one_instruction = a.getDimSize(0) == 64 && a.getDimSize(1) * bits == 256;
  return one_instruction ||
         (bits == 16 && a.getDimSize(1) == 64 && !product.getTransposeA().value_or(false) &&
          product.getTransposeB().value_or(false));
}

// Empty if there is none.
StringRef obstacleTo(Operation* op) {
  if (isa<nvgpu::TmaCreateDescriptorOp>(op))
    return "only a host can make a tensor map; pass it as an argument";
  if (llvm::any_of(op->getResultTypes(), isUnknownAccumulator))
    return "an accumulator is a matrix of f16, f32 or i32";
  if (auto product = dyn_cast<nvgpu::WarpgroupMmaOp>(op); product && !hasRightSteps(product)) {
    return "a product of several instructions needs elements of 16 bits, K = 64, transposeB and no "
           "transposeA; use nvvm.wgmma.mma_async for others";
  }
  auto copy = dyn_cast<nvgpu::DeviceAsyncCopyOp>(op);
  return copy && !isInGlobalMemory(copy.getSrc()) ? "its source must be in global memory" : "";
}

}  // namespace

LogicalResult prepareNvgpuOperations(gpu::GPUModuleOp kernels, const Origins& origins) {
  if (kernels.getContext()->getLoadedDialect<nvgpu::NVGPUDialect>() == nullptr) return success();
  kernels.walk(passTensorMapsAsPointers);
  kernels.walk(lowerBf16Product);
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    if (!isa_and_present<nvgpu::NVGPUDialect>(op->getDialect())) return WalkResult::advance();
    if (const StringRef obstacle = obstacleTo(op); !obstacle.empty())
      return origins.refuse(op) << ": " << obstacle;
    alignWorkgroupMemory(op);
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
