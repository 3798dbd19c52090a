// A wide value lives on as the vector.from_elements of its scalars. Each operation on it is
// replaced by one on those scalars, in program order, and the from_elements that nobody uses then
// goes.
#include "compiler/rewrites/wide_vectors.h"

#include <mlir/Dialect/SCF/Transforms/Patterns.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "compiler/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

using Position = SmallVector<int64_t>;
using Scalars = SmallVector<Value>;

bool isWide(Type type) {
  const auto vector = dyn_cast<VectorType>(type);
  return vector && !vector.isScalable() && (vector.getRank() != 1 || vector.getNumElements() > 4);
}

ArrayRef<int64_t> shapeOf(Type type) {
  const auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

// In row-major order.
SmallVector<Position> positionsIn(Type type) {
  SmallVector<Position> positions;
  const Position strides = computeStrides(shapeOf(type));
  for (int64_t linear = 0; linear < ShapedType::getNumElements(shapeOf(type)); ++linear) {
    positions.push_back(delinearize(linear, strides));
  }
  return positions;
}

size_t offsetOf(ArrayRef<int64_t> position, Type type) {
  return static_cast<size_t>(linearize(position, computeStrides(shapeOf(type))));
}

Value join(Builder& builder, Type type, ValueRange scalars) {
  return isa<VectorType>(type) ? vector::FromElementsOp::create(builder, type, scalars)
                               : scalars.front();
}

// The result's scalars, each from the position in the first operand that `source` gives.
Scalars gather(Builder& builder, Operation* op, function_ref<Position(Position)> source) {
  const Scalars from = scalarsOf(builder, op->getOperand(0));
  return llvm::map_to_vector(positionsIn(op->getResult(0).getType()),
                             [&](const Position& position) {
                               return from[offsetOf(source(position), op->getOperand(0).getType())];
                             });
}

// The second operand's scalars, with the first's put in at `corner`.
Scalars overlay(Builder& builder, Operation* op, Position corner) {
  const Type type = op->getOperand(1).getType();
  Scalars into = scalarsOf(builder, op->getOperand(1));
  corner.resize(shapeOf(type).size());
  for (const auto [position, scalar] :
       llvm::zip(positionsIn(op->getOperand(0).getType()), scalarsOf(builder, op->getOperand(0)))) {
    Position place = corner;
    for (auto [outer, inner] : llvm::zip(llvm::reverse(place), llvm::reverse(position)))
      outer += inner;
    into[offsetOf(place, type)] = scalar;
  }
  return into;
}

Value isPosition(Builder& builder, Value index, size_t position) {
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, index,
                               indexConstant(builder, static_cast<int64_t>(position)));
}

Scalars extracted(Builder& builder, vector::ExtractOp op) {
  if (!op.hasDynamicPosition()) {
    if (llvm::is_contained(op.getStaticPosition(), vector::ExtractOp::kPoisonIndex)) return {};
    return gather(builder, op, [&](const Position& inner) {
      return llvm::to_vector(llvm::concat<const int64_t>(op.getStaticPosition(), inner));
    });
  }
  if (op.getSourceVectorType().getRank() != 1) return {};
  Value chosen;
  for (const auto [position, scalar] : llvm::enumerate(scalarsOf(builder, op.getSource()))) {
    chosen = chosen ? arith::SelectOp::create(
                          builder, isPosition(builder, op.getDynamicPosition()[0], position),
                          scalar, chosen)
                    : scalar;
  }
  return {chosen};
}

Scalars inserted(Builder& builder, vector::InsertOp op) {
  if (!op.hasDynamicPosition()) {
    if (llvm::is_contained(op.getStaticPosition(), vector::InsertOp::kPoisonIndex)) return {};
    return overlay(builder, op, Position(op.getStaticPosition()));
  }
  if (op.getDestVectorType().getRank() != 1) return {};
  Scalars scalars = scalarsOf(builder, op.getDest());
  for (auto [position, scalar] : llvm::enumerate(scalars)) {
    scalar =
        arith::SelectOp::create(builder, isPosition(builder, op.getDynamicPosition()[0], position),
                                op.getValueToStore(), scalar);
  }
  return scalars;
}

Scalars elementwise(Builder& builder, Operation* op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumRegions() > 0) return {};
  const auto operands = llvm::map_to_vector(op->getOperands(),
                                            [&](Value value) { return scalarsOf(builder, value); });
  const Type type = op->getResult(0).getType();
  const StringAttr name = isa<vector::FMAOp>(op)
                              ? builder.getStringAttr(math::FmaOp::getOperationName())
                              : op->getName().getIdentifier();
  Scalars results(static_cast<size_t>(ShapedType::getNumElements(shapeOf(type))));
  for (auto [index, result] : llvm::enumerate(results)) {
    const Scalars own = llvm::map_to_vector(
        operands, [at = index](const Scalars& all) { return all[at % all.size()]; });
    result =
        builder
            .OpBuilder::create(op->getLoc(), name, own, getElementTypeOrSelf(type), op->getAttrs())
            ->getResult(0);
  }
  return results;
}

// The scalars of the one result. Empty for an operation that we do not know.
Scalars scalarize(Builder& builder, Operation* op) {
  const Type type = op->getResult(0).getType();
  const auto count = static_cast<size_t>(ShapedType::getNumElements(shapeOf(type)));
  return llvm::TypeSwitch<Operation*, Scalars>(op)
      .Case([&](arith::ConstantOp constant) {
        const auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
        if (!dense) return Scalars();
        return Scalars(llvm::map_range(dense.getValues<Attribute>(), [&](Attribute value) -> Value {
          return arith::ConstantOp::create(builder, cast<TypedAttr>(value));
        }));
      })
      .Case([&](ub::PoisonOp) {
        return Scalars(count, ub::PoisonOp::create(builder, getElementTypeOrSelf(type)));
      })
      .Case([&](vector::StepOp) {
        return Scalars(llvm::map_range(
            positionsIn(type), [&](const Position& at) { return indexConstant(builder, at[0]); }));
      })
      .Case([&](vector::ShapeCastOp cast) { return scalarsOf(builder, cast.getSource()); })
      .Case([&](vector::BroadcastOp broadcast) {
        const ArrayRef<int64_t> from = shapeOf(broadcast.getSourceType());
        return gather(builder, op, [&](const Position& position) {
          Position source(ArrayRef(position).take_back(from.size()));
          for (auto [index, size] : llvm::zip(source, from)) index %= size;
          return source;
        });
      })
      .Case([&](vector::TransposeOp transpose) {
        return gather(builder, op, [&](const Position& position) {
          return applyPermutation(position, invertPermutationVector(transpose.getPermutation()));
        });
      })
      .Case([&](vector::ExtractStridedSliceOp slice) {
        return gather(builder, op, [&](Position position) {
          for (auto [index, offset] : llvm::zip(position, getI64SubArray(slice.getOffsets())))
            index += offset;
          return position;
        });
      })
      .Case([&](vector::InsertStridedSliceOp slice) {
        return overlay(builder, op, getI64SubArray(slice.getOffsets()));
      })
      .Case([&](vector::ExtractOp extract) { return extracted(builder, extract); })
      .Case([&](vector::InsertOp insert) { return inserted(builder, insert); })
      .Case([&](vector::ShuffleOp shuffle) {
        Scalars all = scalarsOf(builder, shuffle.getV1());
        all.append(scalarsOf(builder, shuffle.getV2()));
        const size_t row = count / shuffle.getMask().size();
        Scalars chosen;
        for (const int64_t index : shuffle.getMask()) {
          llvm::append_range(
              chosen,
              ArrayRef(all).slice(static_cast<size_t>(std::max<int64_t>(index, 0)) * row, row));
        }
        return chosen;
      })
      .Case([&](vector::ReductionOp reduction) {
        Value sum = reduction.getAcc();
        for (const Value scalar : scalarsOf(builder, reduction.getVector())) {
          sum = sum ? vector::makeArithReduction(builder, op->getLoc(), reduction.getKind(), sum,
                                                 scalar)
                    : scalar;
        }
        return Scalars{sum};
      })
      .Default([&](Operation*) { return elementwise(builder, op); });
}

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

SmallVector<Value> scalarsOf(Builder& builder, Value value) {
  if (!isa<VectorType>(value.getType())) return {value};
  if (auto joined = value.getDefiningOp<vector::FromElementsOp>()) return joined.getElements();
  return llvm::map_to_vector(positionsIn(value.getType()), [&](const Position& at) -> Value {
    return vector::ExtractOp::create(builder, value, at);
  });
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
    if (isa<vector::ToElementsOp>(op)) {
      op->replaceAllUsesWith(scalarsOf(builder, op->getOperand(0)));
    } else if (const Scalars scalars =
                   op->getNumResults() == 1 ? scalarize(builder, op) : Scalars();
               !scalars.empty()) {
      const Value joined = join(builder, op->getResult(0).getType(), scalars);
      if (isWide(joined.getType())) joins.push_back(joined.getDefiningOp());
      op->getResult(0).replaceAllUsesWith(joined);
    } else {
      return;
    }
    op->erase();
  });
  for (Operation* joined : joins) {
    if (joined->use_empty()) joined->erase();
  }
  return success();
}

void scalarizeVectorAccesses(Operation* root) {
  const auto rewrite = [](auto access) {
    if (isa<VectorType>(access.getMemRefType().getElementType())) return;
    Builder builder(access.getLoc(), access);
    constexpr bool kLoads = std::is_same_v<decltype(access), vector::LoadOp>;
    Scalars scalars;
    if constexpr (!kLoads) scalars = scalarsOf(builder, access.getValueToStore());
    for (const auto [number, position] : llvm::enumerate(positionsIn(access.getVectorType()))) {
      Scalars indices = access.getIndices();
      for (auto [index, step] : llvm::zip(llvm::reverse(indices), llvm::reverse(position))) {
        index = builder.createOrFold<arith::AddIOp>(index, indexConstant(builder, step));
      }
      if constexpr (kLoads) {
        scalars.push_back(memref::LoadOp::create(builder, access.getBase(), indices));
      } else {
        memref::StoreOp::create(builder, scalars[number], access.getBase(), indices);
      }
    }
    if constexpr (kLoads) access.replaceAllUsesWith(join(builder, access.getVectorType(), scalars));
    access.erase();
  };
  root->walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<vector::LoadOp, vector::StoreOp>(rewrite);
  });
}

}  // namespace passmill::compiler::portable
