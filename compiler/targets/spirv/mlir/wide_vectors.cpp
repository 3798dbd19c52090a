// A wide value lives on as the vector.from_elements of its scalars. Each operation on it is
// replaced by one on those scalars, in program order, and the from_elements that nobody uses then
// goes.
#include "compiler/targets/spirv/mlir/wide_vectors.h"

#include <mlir/Dialect/SCF/Transforms/Patterns.h>

#include "compiler/mlir/rewrites/vectors/scalars.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"

namespace passmill::compiler::portable {
namespace {

using Scalars = SmallVector<Value>;

// Loops and branches carry the scalars instead.
LogicalResult splitCarriedValues(Operation* root) {
  TypeConverter types;
  types.addConversion([](Type type, SmallVectorImpl<Type>& parts) {
    parts.append(isWide(type) ? ShapedType::getNumElements(shapeOf(type)) : 1,
                 isWide(type) ? getElementTypeOrSelf(type) : type);
    return success();
  });
  types.addSourceMaterialization(
      [](OpBuilder& builder, VectorType type, ValueRange scalars, Location at) -> Value {
        return vector::FromElementsOp::create(builder, at, type, scalars);
      });
  types.addTargetMaterialization([](OpBuilder& builder, TypeRange, ValueRange wide, Location at) {
    return Scalars(vector::ToElementsOp::create(builder, at, wide.front()).getResults());
  });
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal([](Operation*) { return true; });
  RewritePatternSet patterns(root->getContext());
  scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
  return applyPartialConversion(root, target, std::move(patterns));
}

bool touchesWide(Operation* op) {
  return llvm::any_of(op->getOperandTypes(), isWide) || llvm::any_of(op->getResultTypes(), isWide);
}

}  // namespace

bool isWide(Type type) {
  const auto vector = dyn_cast<VectorType>(type);
  return vector && !vector.isScalable() &&
         (vector.getRank() != 1 || vector.getNumElements() < 2 || vector.getNumElements() > 4 ||
          isEmulated(vector.getElementType()));
}

void unrollCalls(Operation* root) {
  root->walk([](func::CallOp call) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
    if (!callee || callee.getFunctionType() == call.getCalleeType()) return;
    Builder builder(call.getLoc(), call);
    // The same scalars, in the same order, cut into other types.
    const auto regroup = [&](ValueRange values, TypeRange types) {
      Scalars all;
      for (const Value value : values) all.append(scalarsOf(builder, value));
      ArrayRef<Value> rest = all;
      return llvm::map_to_vector(types, [&](Type type) {
        const auto count = static_cast<size_t>(ShapedType::getNumElements(shapeOf(type)));
        return join(builder, type, std::exchange(rest, rest.drop_front(count)).take_front(count));
      });
    };
    auto unrolled = func::CallOp::create(builder, callee,
                                         regroup(call.getOperands(), callee.getArgumentTypes()));
    call.replaceAllUsesWith(regroup(unrolled.getResults(), call.getResultTypes()));
    call.erase();
  });
}

LogicalResult scalarizeWideVectors(Operation* root) {
  const auto found = [](Operation* op) {
    return touchesWide(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (!root->walk(found).wasInterrupted()) return success();
  if (failed(splitCarriedValues(root))) return failure();
  SmallVector<Operation*> joins;
  root->walk([&](Operation* op) {
    if (!touchesWide(op)) return;
    Builder builder(op->getLoc(), op);
    if (isa<vector::FromElementsOp>(op)) {
      joins.push_back(op);
      return;
    }
    const SmallVector<Value> results = scalarizeResults(builder, op);
    if (results.empty()) return;
    for (const Value result : results) {
      if (isWide(result.getType())) joins.push_back(result.getDefiningOp());
    }
    op->replaceAllUsesWith(results);
    op->erase();
  });
  for (Operation* joined : joins) {
    if (joined->use_empty()) joined->erase();
  }
  return success();
}

}  // namespace passmill::compiler::portable
