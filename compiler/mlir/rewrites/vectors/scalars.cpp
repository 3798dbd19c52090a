#include "compiler/mlir/rewrites/vectors/scalars.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numeric>

#include "compiler/mlir/rewrites/building.h"
#include "compiler/mlir/rewrites/numbers/number.h"

namespace passmill::compiler::portable {
namespace {

using Position = SmallVector<int64_t>;
using Scalars = SmallVector<Value>;

size_t offsetOf(ArrayRef<int64_t> position, Type type) {
  return static_cast<size_t>(linearize(position, computeStrides(shapeOf(type))));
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

// Calls `visit` for each place that a position may stand for, with the condition that it does.
void forEachPlace(Builder& builder, ArrayRef<OpFoldResult> position, Type type,
                  function_ref<void(const Position&, Value)> visit) {
  const auto outer =
      VectorType::get(shapeOf(type).take_front(position.size()), builder.getI1Type());
  for (const Position& place : positionsIn(outer)) {
    if (llvm::any_of(llvm::zip(position, place), [](auto pair) {
          const auto [given, index] = pair;
          return isa<Attribute>(given) && getConstantIntValue(given) != index;
        })) {
      continue;
    }
    Value condition;
    for (const auto [given, index] : llvm::zip(position, place)) {
      if (const auto dynamic = dyn_cast<Value>(given))
        condition = both(builder, condition, equal({builder, dynamic}, index));
    }
    visit(place, condition);
  }
}

void replaceWhere(Builder& builder, Value condition, MutableArrayRef<Value> old,
                  const Scalars& fresh) {
  for (auto [kept, given] : llvm::zip(old, fresh))
    kept = kept ? arith::SelectOp::create(builder, condition, given, kept) : given;
}

Scalars extracted(Builder& builder, vector::ExtractOp op) {
  if (llvm::is_contained(op.getStaticPosition(), vector::ExtractOp::kPoisonIndex)) return {};
  const auto at = [&](ArrayRef<int64_t> place) {
    return gather(builder, op, [&](const Position& inner) {
      return llvm::to_vector(llvm::concat<const int64_t>(place, inner));
    });
  };
  if (!op.hasDynamicPosition()) return at(op.getStaticPosition());
  Scalars chosen(positionsIn(op.getType()).size());
  forEachPlace(builder, op.getMixedPosition(), op.getSourceVectorType(),
               [&](const Position& place, Value condition) {
                 replaceWhere(builder, condition, chosen, at(place));
               });
  return chosen;
}

Scalars inserted(Builder& builder, vector::InsertOp op) {
  if (llvm::is_contained(op.getStaticPosition(), vector::InsertOp::kPoisonIndex)) return {};
  if (!op.hasDynamicPosition()) return overlay(builder, op, Position(op.getStaticPosition()));
  Scalars all = scalarsOf(builder, op.getDest());
  const Scalars fresh = scalarsOf(builder, op.getValueToStore());
  forEachPlace(builder, op.getMixedPosition(), op.getType(), [&](Position place, Value condition) {
    place.resize(shapeOf(op.getType()).size());
    replaceWhere(builder, condition, MutableArrayRef(all).drop_front(offsetOf(place, op.getType())),
                 fresh);
  });
  return all;
}

// Through the largest pieces that both types are made of. The first is the least significant.
Scalars reinterpreted(Builder& builder, vector::BitCastOp op) {
  const Type from = op.getSourceVectorType().getElementType();
  const Type to = op.getResultVectorType().getElementType();
  if (!from.isSignlessIntOrFloat() || !to.isSignlessIntOrFloat()) return {};
  const unsigned width = to.getIntOrFloatBitWidth();
  const unsigned piece = std::gcd(from.getIntOrFloatBitWidth(), width);
  Scalars results;
  unsigned filled = 0;
  for (const Value scalar : scalarsOf(builder, op.getSource())) {
    const Number bits(builder, builder.createOrFold<arith::BitcastOp>(
                                   builder.getIntegerType(from.getIntOrFloatBitWidth()), scalar));
    for (unsigned low = 0; low < bits.width(); low += piece, filled = (filled + piece) % width) {
      const Number part = (low == 0 ? bits : bits >> low).resized(piece).resized(width);
      if (filled == 0) {
        results.push_back(part);
      } else {
        results.back() = Number(builder, results.back()) | (part << filled);
      }
    }
  }
  for (Value& result : results) result = builder.createOrFold<arith::BitcastOp>(to, result);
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
      .Case([&](vector::BitCastOp cast) { return reinterpreted(builder, cast); })
      .Default(Scalars());
}

// The result for no elements at all.
Value identityOf(Builder& builder, vector::CombiningKind kind, Value example) {
  using enum vector::CombiningKind;
  const Number x(builder, example);
  if (kind == MINSI || kind == MAXSI) {
    // Computed, since the width of an index is not known here.
    const Number most = x.like(-1) >> 1;
    return kind == MINSI ? most : ~most;
  }
  if (kind == MINIMUMF || kind == MAXIMUMF)
    return x.like(kind == MINIMUMF ? kInfinity : -kInfinity);
  if (kind == MINNUMF || kind == MAXNUMF) return x.like(kNan);
  if (kind == AND || kind == MINUI) return x.like(-1);
  return kind == MUL ? x.like(1) : x.like(-0.0);
}

}  // namespace

ArrayRef<int64_t> shapeOf(Type type) {
  const auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

SmallVector<Position> positionsIn(Type type) {
  SmallVector<Position> positions;
  const Position strides = computeStrides(shapeOf(type));
  for (int64_t linear = 0; linear < ShapedType::getNumElements(shapeOf(type)); ++linear) {
    positions.push_back(delinearize(linear, strides));
  }
  return positions;
}

Value join(Builder& builder, Type type, ValueRange scalars) {
  return isa<VectorType>(type) ? vector::FromElementsOp::create(builder, type, scalars)
                               : scalars.front();
}

SmallVector<Value> scalarsOf(Builder& builder, Value value) {
  if (!isa<VectorType>(value.getType())) return {value};
  if (auto joined = value.getDefiningOp<vector::FromElementsOp>()) return joined.getElements();
  if (SplatElementsAttr same; matchPattern(value, m_Constant(&same))) {
    return Scalars(same.size(),
                   arith::ConstantOp::create(builder, same.getSplatValue<TypedAttr>()));
  }
  return llvm::map_to_vector(positionsIn(value.getType()), [&](const Position& at) -> Value {
    return vector::ExtractOp::create(builder, value, at);
  });
}

SmallVector<Value> byElement(Builder& builder, Operation* op) {
  const auto operands = llvm::map_to_vector(op->getOperands(),
                                            [&](Value value) { return scalarsOf(builder, value); });
  const SmallVector<Type> types = llvm::map_to_vector(
      op->getResults(), [](Value result) { return getElementTypeOrSelf(result); });
  const StringAttr name = isa<vector::FMAOp>(op)
                              ? builder.getStringAttr(math::FmaOp::getOperationName())
                              : op->getName().getIdentifier();
  SmallVector<Scalars> results(types.size());
  for (const size_t index : llvm::seq(positionsIn(op->getResult(0).getType()).size())) {
    const Scalars own =
        llvm::map_to_vector(operands, [&](const Scalars& all) { return all[index % all.size()]; });
    Operation* one = builder.OpBuilder::create(builder.getLoc(), name, own, types, op->getAttrs());
    for (auto [all, result] : llvm::zip(results, one->getResults())) all.push_back(result);
  }
  return llvm::map_to_vector(op->getResults(), [&](OpResult result) {
    return join(builder, result.getType(), results[result.getResultNumber()]);
  });
}

SmallVector<Value> scalarizeResults(Builder& builder, Operation* op) {
  if (isa<vector::ToElementsOp>(op)) return scalarsOf(builder, op->getOperand(0));
  if (op->hasTrait<OpTrait::Elementwise>() && op->getNumRegions() == 0)
    return byElement(builder, op);
  if (auto parting = dyn_cast<vector::DeinterleaveOp>(op)) {
    std::array<Scalars, 2> halves;
    for (const auto [index, scalar] : llvm::enumerate(scalarsOf(builder, parting.getSource())))
      halves.at(index % 2).push_back(scalar);
    const Type type = parting.getResultVectorType();
    return {join(builder, type, halves[0]), join(builder, type, halves[1])};
  }
  const Scalars scalars = op->getNumResults() == 1 ? scalarize(builder, op) : Scalars();
  if (scalars.empty()) return {};
  return {join(builder, op->getResult(0).getType(), scalars)};
}

void scalarizeReductions(Operation* root, function_ref<bool(vector::ReductionOp)> stays) {
  SmallVector<vector::ReductionOp> reductions;
  root->walk([&](vector::ReductionOp reduction) {
    if (!reduction.getSourceVectorType().isScalable() && !stays(reduction))
      reductions.push_back(reduction);
  });
  for (vector::ReductionOp reduction : reductions) {
    auto masked = dyn_cast<vector::MaskOp>(reduction->getParentOp());
    Operation* whole = masked ? masked.getOperation() : reduction.getOperation();
    Builder builder(reduction.getLoc(), whole);
    const Scalars scalars = scalarsOf(builder, reduction.getVector());
    const Scalars mask = masked ? scalarsOf(builder, masked.getMask()) : Scalars(scalars.size());
    Value sum = reduction.getAcc();
    if (masked && !sum) sum = identityOf(builder, reduction.getKind(), scalars.front());
    for (const auto [scalar, active] : llvm::zip(scalars, mask)) {
      sum = sum ? vector::makeArithReduction(builder, builder.getLoc(), reduction.getKind(), scalar,
                                             sum, reduction.getFastmathAttr(), active)
                : scalar;
    }
    whole->getResult(0).replaceAllUsesWith(sum);
    whole->erase();
  }
}

}  // namespace passmill::compiler::portable
