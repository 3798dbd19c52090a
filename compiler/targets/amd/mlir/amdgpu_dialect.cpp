#include "compiler/targets/amd/mlir/amdgpu_dialect.h"

#include <mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h>
#include <mlir/Dialect/AMDGPU/Utils/Chipset.h>

#include "compiler/mlir/lowering/higher_dialects.h"

namespace passmill::compiler::portable {
namespace {

using amdgpu::Chipset;

// The same instructions read the FNUZ formats on gfx942, and the others on later chips.
bool isForeignFp8(Type type, Chipset chipset) {
  const Type element = getElementTypeOrSelf(type);
  if (isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(element)) return chipset != Chipset(9, 4, 2);
  return isa<Float8E4M3FNType, Float8E5M2Type>(element) && !amdgpu::hasOcpFp8(chipset);
}

StringRef obstacleTo(amdgpu::DPPOp move, Chipset chipset) {
  using enum amdgpu::DPPPerm;
  const Type type = move.getType();
  if (!type.isSignlessInteger() && !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type))
    return "it moves only an integer, or a float of 16 to 64 bits";
  if (!llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth()))
    return "it moves only 8, 16, 32 or 64 bits";
  // LLVM encodes these for any chip.
  const bool crosses_rows = llvm::is_contained(
      {wave_shl, wave_shr, wave_ror, wave_rol, row_bcast_15, row_bcast_31}, move.getKind());
  return crosses_rows && chipset.majorVersion >= 10 ? "the chip moves values only within a row"
                                                    : "";
}

// A buffer resource has its size in 32 bits, and upstream drops the others.
bool exceedsResource(Operation* op, Chipset chipset) {
  auto cast = dyn_cast<amdgpu::FatRawBufferCastOp>(op);
  if (chipset >= Chipset(12, 5, 0) || (cast && cast.getValidBytes())) return false;
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    const auto buffer = dyn_cast<MemRefType>(type);
    return buffer && buffer.hasStaticShape() &&
           buffer.getNumElements() >= (int64_t{8} << 32) / buffer.getElementTypeBitWidth();
  });
}

// Empty if there is none.
StringRef obstacleTo(Operation* op, Chipset chipset) {
  if (auto move = dyn_cast<amdgpu::DPPOp>(op)) return obstacleTo(move, chipset);
  if (op->getName().getStringRef().contains("raw_buffer")) {
    const bool global = llvm::all_of(op->getOperands(), [](Value operand) {
      return !isa<MemRefType>(operand.getType()) || isInGlobalMemory(operand);
    });
    if (!global) return "its buffer must be in global memory";
    return exceedsResource(op, chipset) ? "its buffer must be smaller than 4 GiB" : "";
  }
  if (auto copy = dyn_cast<amdgpu::GatherToLDSOp>(op); copy && !isInGlobalMemory(copy.getSrc()))
    return "its source must be in global memory";
  const auto isForeign = [&](Type type) { return isForeignFp8(type, chipset); };
  if (isa<amdgpu::ExtPackedFp8Op, amdgpu::PackedTrunc2xFp8Op, amdgpu::PackedStochRoundFp8Op,
          amdgpu::MFMAOp, amdgpu::SparseMFMAOp>(op) &&
      (llvm::any_of(op->getOperandTypes(), isForeign) ||
       llvm::any_of(op->getResultTypes(), isForeign))) {
    return "the chip does not have this format of 8-bit floats";
  }
  return "";
}

}  // namespace

std::string chipsetOf(StringRef chip) {
  if (!chip.consume_back("-generic")) return chip.str();
  // The oldest chip that it covers.
  if (chip == "gfx9-4") return "gfx942";
  const auto [generation, family] = chip.split('-');
  return (generation + (family.empty() ? "0" : family) + "0").str();
}

LogicalResult checkUnverifiedAmdgpu(Operation* op) {
  const auto isNumber = [](Type type) { return type.isIntOrFloat(); };
  if (isa<amdgpu::DPPOp>(op) && !llvm::all_of(op->getOperandTypes(), isNumber))
    return op->emitOpError("moves only an integer or a float");
  return success();
}

LogicalResult checkAmdgpuOperations(gpu::GPUModuleOp kernels, StringRef chip,
                                    const Origins& origins) {
  const Chipset chipset = Chipset::parse(chipsetOf(chip)).value_or(Chipset());
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    if (!isa_and_present<amdgpu::AMDGPUDialect>(op->getDialect())) return WalkResult::advance();
    const StringRef obstacle = obstacleTo(op, chipset);
    if (obstacle.empty()) return WalkResult::advance();
    return origins.refuse(op) << ": " << obstacle;
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
