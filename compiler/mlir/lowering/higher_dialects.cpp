#include "compiler/mlir/lowering/higher_dialects.h"

#include <mlir/IR/Verifier.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

bool isHigherDialect(StringRef name) {
  return anyVendorDialect(
      [&](const VendorDialect& dialect) { return dialect.higher_name == name; });
}

// Upstream takes such elements to be packed, and in a buffer of ours each has whole bytes.
bool hasPaddedElements(Type type) {
  const Type scalar = getElementTypeOrSelf(getElementTypeOrSelf(type));
  return isa<BaseMemRefType>(type) && scalar.isIntOrFloat() &&
         (scalar.getIntOrFloatBitWidth() < 8 ||
          !llvm::isPowerOf2_32(scalar.getIntOrFloatBitWidth()));
}

// A host passes a buffer as a plain address, and a type of a dialect only to that dialect's vendor.
bool canHostPass(Type type, const VendorDialect& own) {
  if (const auto buffer = dyn_cast<BaseMemRefType>(type)) {
    const Attribute space = buffer.getMemorySpace();
    return !space || !isHigherDialect(space.getDialect().getNamespace());
  }
  const StringRef dialect = type.getDialect().getNamespace();
  return dialect == own.higher_name || !isHigherDialect(dialect);
}

// Upstream asks such elements for their width.
bool hasUnsizedElements(Type type) {
  return isa<ShapedType>(type) && !getElementTypeOrSelf(type).isIntOrFloat();
}

WalkResult checkUnverified(Operation* op) {
  const StringRef dialect = op->getName().getDialectNamespace();
  for (const MlirVendor* vendor : mlirVendors()) {
    if (vendor->facts.dialect.higher_name != dialect) continue;
    if (llvm::any_of(op->getOperandTypes(), hasUnsizedElements) ||
        llvm::any_of(op->getResultTypes(), hasUnsizedElements)) {
      return op->emitOpError("needs buffers and vectors of integers or floats");
    }
    return vendor->actions.check_unverified(op);
  }
  return WalkResult::advance();
}

}  // namespace

bool isInGlobalMemory(Value buffer) {
  return llvm::none_of(rootsOf(buffer), [](Value root) { return localSpaceOf(root.getType()); });
}

LogicalResult verifyWithHigherDialects(ModuleOp module) {
  return failure(module.walk(checkUnverified).wasInterrupted() || failed(mlir::verify(module)));
}

LogicalResult checkHigherDialects(gpu::GPUModuleOp kernels, const VendorDialect& own,
                                  StringRef target) {
  const WalkResult walked = kernels.walk([&](Operation* op) -> WalkResult {
    const auto refuse = [&] { return op->emitOpError("cannot be compiled for ") << target; };
    if (auto kernel = dyn_cast<gpu::GPUFuncOp>(op); kernel && kernel.isKernel()) {
      for (const Type type : kernel.getArgumentTypes()) {
        if (!canHostPass(type, own)) return refuse() << ": a host cannot pass " << type;
      }
    }
    const StringRef dialect = op->getName().getDialectNamespace();
    if (!isHigherDialect(dialect)) return WalkResult::advance();
    if (dialect != own.higher_name) return refuse();
    if (llvm::none_of(op->getOperandTypes(), hasPaddedElements)) return WalkResult::advance();
    return refuse() << ": the elements of its buffer are not packed; use a buffer of i8";
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
