#include "compiler/mlir/rewrites/resources.h"

#include <mlir/IR/DialectResourceBlobManager.h>

namespace passmill::compiler::portable {
namespace {

// Null on failure.
DenseElementsAttr denseFormOf(DenseResourceElementsAttr resource, Operation* op) {
  const auto fail = [&] {
    return op->emitOpError("refers to the resource '") << resource.getRawHandle().getKey() << "', ";
  };
  const Type element = resource.getElementType();
  if (!element.isIntOrFloat() ||
      (!element.isInteger(1) && element.getIntOrFloatBitWidth() % 8 != 0)) {
    fail() << "whose elements must be numbers of whole bytes, or i1";
    return {};
  }
  const ArrayRef<char> bytes = resource.getData();
  const uint64_t needed = resource.size() * llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  if (bytes.size() != needed) {
    fail() << "of which the file has " << bytes.size() << " bytes, and not " << needed;
    return {};
  }
  if (!element.isInteger(1)) return DenseElementsAttr::getFromRawBuffer(resource.getType(), bytes);
  const auto bits = llvm::map_to_vector(bytes, [](char byte) { return byte != 0; });
  return DenseElementsAttr::get(resource.getType(), ArrayRef(bits));
}

}  // namespace

LogicalResult inlineResources(ModuleOp module) {
  const WalkResult walked = module.walk([](Operation* op) {
    if (!isa<arith::ConstantOp, memref::GlobalOp>(op)) return WalkResult::advance();
    const StringRef name = isa<arith::ConstantOp>(op) ? "value" : "initial_value";
    const auto resource = op->getAttrOfType<DenseResourceElementsAttr>(name);
    if (!resource) return WalkResult::advance();
    const DenseElementsAttr dense = denseFormOf(resource, op);
    if (dense) op->setAttr(name, dense);
    return WalkResult(success(dense != nullptr));
  });
  return failure(walked.wasInterrupted());
}

}  // namespace passmill::compiler::portable
