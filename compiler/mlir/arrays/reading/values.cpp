#include "compiler/mlir/arrays/reading/values.h"

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/arrays/evaluator.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable::arrays {
namespace {

bool isNumber(Type type) { return type.isSignlessIntOrIndexOrFloat(); }

template <class Range, class Function>
std::optional<Exprs> allOrNothing(Range&& range, const Function& function) {
  Exprs exprs = llvm::map_to_vector<4>(std::forward<Range>(range), function);
  if (llvm::is_contained(exprs, nullptr)) return std::nullopt;
  return exprs;
}

// What front ends write about dynamic shapes, once two sizes are known to be equal.
Expr simplifiedOperation(Graph& graph, Operation* op, ArrayRef<Expr> operands) {
  if (isa<arith::IndexCastOp>(op) && operands[0]->type.isInteger(64) &&
      isa_and_present<arith::IndexCastOp>(operands[0]->op)) {
    return operands[0]->operands[0];
  }
  if (isa<arith::MaxSIOp, arith::MaxUIOp, arith::MinSIOp, arith::MinUIOp>(op))
    return operands[0] == operands[1] ? operands[0] : nullptr;
  if (isa<arith::SelectOp>(op)) return operands[1] == operands[2] ? operands[1] : nullptr;
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex()) return nullptr;
  if (isa<arith::AddIOp>(op)) return graph.add(operands[0], operands[1]);
  if (isa<arith::SubIOp>(op)) return graph.sub(operands[0], operands[1]);
  return isa<arith::MulIOp>(op) ? graph.mul(operands[0], operands[1]) : nullptr;
}

uint64_t alignmentOf(BlockArgument argument, func::FuncOp function) {
  const auto stated = function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), "llvm.align");
  uint64_t alignment = stated ? stated.getValue().getLimitedValue() : 0;
  for (Operation* user : argument.getUsers()) {
    auto promise = dyn_cast<memref::AssumeAlignmentOp>(user);
    if (promise && user->getParentOp() == function &&
        cast<MemRefType>(argument.getType()).getLayout().isIdentity()) {
      alignment = std::max<uint64_t>(alignment, promise.getAlignment());
    }
  }
  return alignment;
}

}  // namespace

bool Values::isPlain(Operation* op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

Expr Values::of(Value value) {
  if (const Expr known = values_.lookup(value)) return known;
  const Expr expr = isNumber(value.getType()) ? compute(value) : nullptr;
  if (expr != nullptr) define(value, expr);
  return expr;
}

Expr Values::of(OpFoldResult value) {
  if (const std::optional<int64_t> constant = getConstantIntValue(value))
    return graph_.constant(*constant);
  return of(cast<Value>(value));
}

std::optional<Exprs> Values::of(ValueRange values) {
  Exprs exprs;
  for (const Value value : values) {
    if (exprs.emplace_back(of(value)) == nullptr) return std::nullopt;
  }
  return exprs;
}

Expr Values::compute(Value value) {
  if (const auto result = dyn_cast<OpResult>(value)) return computeResult(result);
  if (value.getParentBlock() != &function_.front()) return nullptr;
  return leaf({.kind = kArgument, .type = value.getType(), .value = value});
}

Expr Values::computeResult(OpResult result) {
  Operation* op = result.getOwner();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) return graph_.constant(constant.getValue());
  if (auto size = dyn_cast<memref::DimOp>(op)) {
    const std::optional<int64_t> dimension = size.getConstantIndex();
    return dimension ? sizeOf(size.getSource(), *dimension) : nullptr;
  }
  constexpr std::array kDialects = {"affine", "arith", "index", "math", "ub"};
  if (!isPlain(op) || !llvm::is_contained(kDialects, op->getName().getDialectNamespace()))
    return nullptr;
  const std::optional<Exprs> operands = of(op->getOperands());
  if (!operands) return nullptr;
  Expr simple = simplifiedOperation(graph_, op, *operands);
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    simple = of(apply.getMap().getResult(0), *operands, apply.getMap().getNumDims());
  if (simple != nullptr) return simple;
  return graph_.make({.kind = kOp,
                      .type = result.getType(),
                      .operands = *operands,
                      .number = result.getResultNumber(),
                      .op = op});
}

// Null if it divides what may be negative.
Expr Values::of(AffineExpr expression, ArrayRef<Expr> operands, unsigned dimensions) {
  if (const auto constant = dyn_cast<AffineConstantExpr>(expression))
    return graph_.constant(constant.getValue());
  if (const auto dimension = dyn_cast<AffineDimExpr>(expression))
    return operands[dimension.getPosition()];
  if (const auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return operands[dimensions + symbol.getPosition()];
  const auto binary = cast<AffineBinaryOpExpr>(expression);
  const Expr a = of(binary.getLHS(), operands, dimensions);
  const Expr b = of(binary.getRHS(), operands, dimensions);
  if (a == nullptr || b == nullptr) return nullptr;
  if (binary.getKind() == AffineExprKind::Add) return graph_.add(a, b);
  if (binary.getKind() == AffineExprKind::Mul) return graph_.mul(a, b);
  if (!isSize(a) || constantOf(b).value_or(0) <= 0 || binary.getKind() == AffineExprKind::CeilDiv)
    return nullptr;
  return binary.getKind() == AffineExprKind::Mod ? graph_.rem(a, b) : graph_.div(a, b);
}

Expr Values::leaf(Node node) {
  const Expr made = graph_.make(std::move(node));
  return equals_.lookup_or(made, made);
}

void Values::equate(Expr a, Expr b) {
  const auto canStand = [](Expr leaf, Expr other) {
    return (leaf->is(kLayout) || leaf->is(kArgument)) && !llvm::is_contained(nodesOf(other), leaf);
  };
  // The younger gives way, so that a result's size becomes an input's.
  if (!canStand(a, b) || (canStand(b, a) && a->id < b->id)) std::swap(a, b);
  if (!canStand(a, b)) return;
  Substitution substitution(graph_);
  substitution.set(a, b);
  for (auto& [leaf, equal] : equals_) equal = substitution(equal);
  equals_[a] = b;
  values_.clear();
}

Expr Values::layoutOf(Value argument, int64_t known, int64_t number) {
  if (ShapedType::isStatic(known)) return graph_.constant(known);
  return leaf({.kind = kLayout,
               .type = IndexType::get(argument.getContext()),
               .number = number,
               .value = argument});
}

Expr Values::sizeOf(Value view, int64_t dimension) {
  const auto type = dyn_cast<MemRefType>(view.getType());
  if (!type || dimension < 0 || dimension >= type.getRank()) return nullptr;
  if (!type.isDynamicDim(dimension)) return graph_.constant(type.getDimSize(dimension));
  const Expr size = computeSize(view, dimension);
  if (size != nullptr) sizes_.insert(size);
  return size;
}

bool Values::isSize(Expr expr) const {
  return expr->is(kAxis) || constantOf(expr).value_or(-1) >= 0 || sizes_.contains(expr) ||
         (expr->is(kDiv) && isSize(expr->operands[0]));
}

std::optional<Exprs> Values::shapeOf(Value view, ArrayRef<int64_t> dimensions) {
  return allOrNothing(dimensions, [&](int64_t dimension) { return sizeOf(view, dimension); });
}

Expr Values::computeSize(Value view, int64_t dimension) {
  if (isArgument(view)) return layoutOf(view, ShapedType::kDynamic, 2 + dimension);
  if (view.getDefiningOp() == nullptr) return nullptr;
  return llvm::TypeSwitch<Operation*, Expr>(view.getDefiningOp())
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto op) {
        return of(Value(op.getDynamicSizes()[op.getType().getDynamicDimIndex(dimension)]));
      })
      .Case<memref::CastOp, memref::AssumeAlignmentOp>(
          [&](Operation* op) { return sizeOf(op->getOperand(0), dimension); })
      .Case([&](memref::TransposeOp op) {
        return sizeOf(op.getIn(), op.getPermutation().getDimPosition(dimension));
      })
      .Case([&](memref::SubViewOp op) {
        const llvm::SmallBitVector kept = op.getDroppedDims().flip();
        return of(op.getMixedSizes()[*std::next(kept.set_bits_begin(), dimension)]);
      })
      .Case([&](memref::ExpandShapeOp op) { return of(op.getMixedOutputShape()[dimension]); })
      .Case([&](memref::CollapseShapeOp op) {
        const auto sizes = shapeOf(op.getSrc(), op.getReassociationIndices()[dimension]);
        return sizes ? graph_.product(*sizes) : nullptr;
      })
      .Default([](Operation*) { return nullptr; });
}

std::optional<Exprs> Values::inSource(memref::SubViewOp view, ArrayRef<Expr> indices) {
  const llvm::SmallBitVector dropped = view.getDroppedDims();
  Exprs outside;
  for (const auto [dimension, offset, stride] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedStrides())) {
    const Expr start = of(offset);
    const Expr step = of(stride);
    if (start == nullptr || step == nullptr) return std::nullopt;
    outside.push_back(
        dropped[dimension] ? start : graph_.add(graph_.mul(indices.consume_front(), step), start));
  }
  return outside;
}

std::optional<Exprs> Values::inSource(Operation* view, ArrayRef<Expr> indices) {
  if (isa<memref::CastOp, memref::AssumeAlignmentOp>(view)) return Exprs(indices);
  if (auto slice = dyn_cast<memref::SubViewOp>(view)) return inSource(slice, indices);
  Exprs outside;
  if (auto transpose = dyn_cast<memref::TransposeOp>(view)) {
    llvm::append_range(
        outside, applyPermutationMap(inversePermutation(transpose.getPermutation()), indices));
  } else if (auto expand = dyn_cast<memref::ExpandShapeOp>(view)) {
    for (const ReassociationIndices& group : expand.getReassociationIndices()) {
      const std::optional<Exprs> sizes = shapeOf(expand, group);
      if (!sizes) return std::nullopt;
      outside.push_back(graph_.linearize(indices.slice(group.front(), group.size()), *sizes));
    }
  } else if (auto collapse = dyn_cast<memref::CollapseShapeOp>(view)) {
    for (const auto& [group, index] : llvm::zip(collapse.getReassociationIndices(), indices)) {
      const std::optional<Exprs> sizes = shapeOf(collapse.getSrc(), group);
      if (!sizes) return std::nullopt;
      outside.append(graph_.delinearize(index, *sizes));
    }
    outside.resize(collapse.getSrcType().getRank(), graph_.constant(0));
  } else {
    return std::nullopt;
  }
  return outside;
}

std::optional<Element> Values::locate(Value view, ValueRange indices) {
  std::optional<Exprs> place = of(indices);
  for (const Value root = rootOf(view); place && view != root;) {
    place = inSource(view.getDefiningOp(), *place);
    view = view.getDefiningOp()->getOperand(0);
  }
  Buffer* buffer = place ? bufferOf(view) : nullptr;
  if (!place || buffer == nullptr || place->size() != buffer->sizes.size()) return std::nullopt;
  return Element{buffer, *std::move(place)};
}

Buffer* Values::bufferOf(Value root) {
  const auto [entry, added] = buffers_.try_emplace(root);
  if (!added) return entry->second;
  std::optional<Buffer> buffer = describe(root);
  return buffers_[root] = buffer ? graph_.addBuffer(*std::move(buffer)) : nullptr;
}

std::optional<Buffer> Values::describe(Value root) {
  auto type = dyn_cast<MemRefType>(root.getType());
  if (!type || !type.isStrided() || !isNumber(type.getElementType()) || localSpaceOf(type))
    return std::nullopt;
  const std::optional<Exprs> sizes = shapeOf(root, llvm::to_vector(llvm::seq(type.getRank())));
  if (!sizes || !llvm::all_of(*sizes, [&](Expr size) { return isPlannable(size, index_bits_); }))
    return std::nullopt;
  Buffer buffer = *graph_.addTemporary(type.getElementType(), *sizes);
  buffer.root = root;

  if (isArgument(root)) {
    buffer.kind = Buffer::Kind::kArgument;
    buffer.alignment = alignmentOf(cast<BlockArgument>(root), function_);
    if (type.getLayout().isIdentity()) return buffer;
    const auto [strides, offset] = type.getStridesAndOffset();
    buffer.offset = layoutOf(root, offset, 1);
    for (const int64_t stride : strides) {
      const auto dimension = static_cast<int64_t>(buffer.strides.size());
      buffer.strides.push_back(layoutOf(root, stride, 2 + type.getRank() + dimension));
    }
    return buffer;
  }
  Operation* op = root.getDefiningOp();
  if (op == nullptr || !type.getLayout().isIdentity()) return std::nullopt;
  if (isa<memref::AllocOp, memref::AllocaOp>(op) && op->getParentOp() == function_) return buffer;
  auto use = dyn_cast<memref::GetGlobalOp>(op);
  auto global = use ? SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(use, use.getNameAttr())
                    : nullptr;
  if (!global || !global.getConstantInitValue()) return std::nullopt;
  buffer.kind = Buffer::Kind::kConstant;
  buffer.alignment = global.getAlignment().value_or(0);
  buffer.contents = cast<ElementsAttr>(global.getConstantInitValue());
  return buffer;
}

}  // namespace passmill::compiler::portable::arrays
