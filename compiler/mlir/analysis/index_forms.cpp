#include "compiler/mlir/analysis/index_forms.h"

#include <mlir/Dialect/Index/IR/IndexOps.h>

#include <algorithm>

#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

constexpr int64_t kUnbounded = Range::kUnbounded;
// Larger numbers are atoms, so that sums and products of factors stay exact.
constexpr int64_t kMaxFactor = int64_t{1} << 40;

int64_t clamped(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

bool isSmall(const LinearForm& form, int64_t factor = 1) {
  const auto fits = [&](int64_t value) {
    return std::abs(clamped(__int128{value} * factor)) < kMaxFactor;
  };
  return fits(form.constant) && llvm::all_of(form.ids, fits) &&
         llvm::all_of(llvm::make_second_range(form.atoms), fits);
}

std::optional<LinearForm> product(const LinearForm& a, const LinearForm& b) {
  for (const auto& [form, other] : {std::tie(a, b), std::tie(b, a)}) {
    const std::optional<int64_t> factor = other.asConstant();
    if (factor && isSmall(form, *factor)) return LinearForm().add(form, *factor);
  }
  return std::nullopt;
}

Range quotient(const Range& dividend, int64_t divisor) {
  return {.low = dividend.low == -kUnbounded ? -kUnbounded
                                             : llvm::divideFloorSigned(dividend.low, divisor),
          .high = dividend.high == kUnbounded ? kUnbounded
                                              : llvm::divideFloorSigned(dividend.high, divisor)};
}

Id axisOf(gpu::Dimension dimension) { return static_cast<Id>(dimension); }

bool isComputation(Operation* op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

}  // namespace

std::optional<Id> idReadBy(Operation* op) {
  if (auto block = dyn_cast<gpu::BlockIdOp>(op)) return axisOf(block.getDimension());
  if (auto thread = dyn_cast<gpu::ThreadIdOp>(op)) return kThreadX + axisOf(thread.getDimension());
  return std::nullopt;
}

Extents extentsOf(gpu::GPUFuncOp kernel) {
  Extents extents;
  extents.fill(ShapedType::kDynamic);
  if (const std::optional<BlockSize> block = blockSizeOf(kernel))
    llvm::copy(*block, &extents[kThreadX]);
  return extents;
}

Range Range::operator+(const Range& other) const {
  return {
      .low = std::min(low, other.low) == -kUnbounded ? -kUnbounded : clamped(low + other.low),
      .high = std::max(high, other.high) == kUnbounded ? kUnbounded : clamped(high + other.high)};
}

Range Range::operator*(int64_t factor) const {
  const int64_t a = clamped(__int128{low} * factor);
  const int64_t b = clamped(__int128{high} * factor);
  return {.low = std::min(a, b), .high = std::max(a, b)};
}

LinearForm& LinearForm::add(const LinearForm& other, int64_t factor) {
  constant += factor * other.constant;
  for (Id id = 0; id < kIdCount; ++id) ids.at(id) += factor * other.ids.at(id);
  for (const auto& [atom, own] : other.atoms) atoms[atom] += factor * own;
  atoms.remove_if([](const auto& term) { return term.second == 0; });
  return *this;
}

std::optional<int64_t> LinearForm::asConstant() const {
  if (!atoms.empty() || ids != decltype(ids){}) return std::nullopt;
  return constant;
}

IndexForms IndexForms::ofThreads(const Extents& extents) {
  IndexForms forms(extents);
  forms.of_threads_ = true;
  return forms;
}

std::optional<MappedLoop::Dimension> IndexForms::dimensionOf(Value value) {
  if (!isa<BlockArgument>(value)) return std::nullopt;
  if (const auto loop = MappedLoop::match(value.getParentBlock()->getParentOp())) {
    for (const MappedLoop::Dimension& dimension : loop->dimensions) {
      if (dimension.variable != value) continue;
      const bool strides = of_threads_ && tripCount(dimension).first.value_or(kUnbounded) >
                                              extents_.at(dimension.id);
      if (!strides) return dimension;
    }
  }
  return std::nullopt;
}

LinearForm IndexForms::formOf(OpFoldResult index) {
  LinearForm form;
  const auto value = dyn_cast<Value>(index);
  if (const std::optional<int64_t> constant = getConstantIntValue(index);
      constant && (!value || std::abs(clamped(*constant)) < kMaxFactor)) {
    form.constant = clamped(*constant);
    return form;
  }
  if (const auto known = forms_.find(value); known != forms_.end()) return known->second;
  form = computeForm(value);
  if (!isSmall(form)) (form = {}).atoms[value] = 1;
  return forms_[value] = form;
}

LinearForm IndexForms::computeForm(Value value) {
  const auto idForm = [&](Id id) {
    LinearForm form;
    form.ids.at(id) = extents_.at(id) == 1 ? 0 : 1;
    return form;
  };
  std::optional<LinearForm> form;
  Operation* op = value.getType().isIndex() ? value.getDefiningOp() : nullptr;
  const auto operand = [&](unsigned index) { return formOf(op->getOperand(index)); };
  if (const auto dimension = value.getType().isIndex() ? dimensionOf(value) : std::nullopt) {
    form = product(idForm(dimension->id), formOf(dimension->step));
    if (form) form->add(formOf(dimension->lower));
  } else if (op == nullptr) {
    form = std::nullopt;
  } else if (const std::optional<Id> id = idReadBy(op)) {
    form = idForm(*id);
  } else if (isa<arith::AddIOp, index::AddOp, arith::SubIOp, index::SubOp>(op)) {
    form = operand(0).add(operand(1), isa<arith::AddIOp, index::AddOp>(op) ? 1 : -1);
  } else if (isa<arith::MulIOp, index::MulOp>(op)) {
    form = product(operand(0), operand(1));
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    form = formOf(apply.getMap().getResult(0), apply.getMap(), apply.getOperands());
  } else if (isa<gpu::GlobalIdOp, gpu::BlockDimOp>(op)) {
    const Id axis = axisOf(op->getAttrOfType<gpu::DimensionAttr>("dimension").getValue());
    if (const int64_t width = extents_.at(kThreadX + axis); width != ShapedType::kDynamic) {
      form = isa<gpu::BlockDimOp>(op) ? LinearForm{.constant = width, .ids = {}, .atoms = {}}
                                      : idForm(kThreadX + axis).add(idForm(axis), width);
    }
  }
  if (!form) form.emplace().atoms[representative(value)] = 1;
  return *form;
}

std::optional<LinearForm> IndexForms::formOf(AffineExpr expression, AffineMap map,
                                             ValueRange operands) {
  if (const auto constant = dyn_cast<AffineConstantExpr>(expression)) {
    return LinearForm{.constant = clamped(constant.getValue()), .ids = {}, .atoms = {}};
  }
  if (const auto dimension = dyn_cast<AffineDimExpr>(expression))
    return formOf(operands[dimension.getPosition()]);
  if (const auto symbol = dyn_cast<AffineSymbolExpr>(expression)) {
    return formOf(operands[map.getNumDims() + symbol.getPosition()]);
  }
  const auto binary = cast<AffineBinaryOpExpr>(expression);
  std::optional<LinearForm> left = formOf(binary.getLHS(), map, operands);
  const std::optional<LinearForm> right = formOf(binary.getRHS(), map, operands);
  if (!left || !right || !isSmall(*left) || !isSmall(*right)) return std::nullopt;
  if (expression.getKind() == AffineExprKind::Add) return left->add(*right);
  return expression.getKind() == AffineExprKind::Mul ? product(*left, *right) : std::nullopt;
}

Value IndexForms::representative(Value value) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr || op->getNumResults() != 1 || !isComputation(op)) return value;
  if (const Value known = representatives_.lookup(value)) return known;
  std::vector<const void*> structure = {op->getName().getAsOpaquePointer(),
                                        op->getAttrDictionary().getAsOpaquePointer(),
                                        value.getType().getAsOpaquePointer()};
  for (const Value operand : op->getOperands())
    structure.push_back(representative(operand).getAsOpaquePointer());
  return representatives_[value] =
             by_structure_.try_emplace(std::move(structure), value).first->second;
}

Range IndexForms::rangeOf(const LinearForm& form) {
  Range range{.low = form.constant, .high = form.constant};
  for (Id id = 0; id < kIdCount; ++id) {
    const int64_t extent = extents_.at(id);
    range =
        range + Range{.low = 0, .high = extent == ShapedType::kDynamic ? kUnbounded : extent - 1} *
                    form.ids.at(id);
  }
  for (const auto& [atom, factor] : form.atoms) range = range + rangeOfAtom(atom) * factor;
  return range;
}

Range IndexForms::rangeOfAtom(Value atom) {
  if (const auto known = ranges_.find(atom); known != ranges_.end()) return known->second;
  const Range range = computeRange(atom);
  return ranges_[atom] = range;
}

SmallVector<LinearForm> IndexForms::minimumOf(Value atom) {
  SmallVector<LinearForm> candidates;
  Operation* op = atom.getDefiningOp();
  if (auto minimum = dyn_cast_or_null<affine::AffineMinOp>(op)) {
    for (const AffineExpr expression : minimum.getMap().getResults()) {
      if (auto form = formOf(expression, minimum.getMap(), minimum.getOperands()))
        candidates.push_back(*form);
    }
  } else if (isa_and_present<arith::MinSIOp, index::MinSOp>(op)) {
    candidates = {formOf(op->getOperand(0)), formOf(op->getOperand(1))};
  }
  return candidates;
}

Range IndexForms::rangeOfVariable(BlockArgument argument) {
  auto loop = dyn_cast<LoopLikeOpInterface>(argument.getOwner()->getParentOp());
  if (!loop || !isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(loop)) return {};
  const SmallVector<OpFoldResult> none;
  for (const auto [variable, lower, upper] : llvm::zip(
           loop.getLoopInductionVars().value_or(SmallVector<Value>()),
           loop.getLoopLowerBounds().value_or(none), loop.getLoopUpperBounds().value_or(none))) {
    if (variable != argument) continue;
    const Range first = rangeOf(formOf(lower));
    const Range end = rangeOf(formOf(upper));
    auto counted = dyn_cast<scf::ForOp>(*loop);
    if (counted && counted.getUnsignedCmp() && std::min(first.low, end.low) < 0) return {};
    return {.low = first.low, .high = std::max(first.low, (end + Range{-1, -1}).high)};
  }
  return {};
}

Range IndexForms::computeRange(Value atom) {
  if (const auto argument = dyn_cast<BlockArgument>(atom)) return rangeOfVariable(argument);
  Operation* op = atom.getDefiningOp();
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    return rangeOf(apply.getMap().getResult(0), apply.getMap(), apply.getOperands());
  }
  SmallVector<Range> operands;
  if (isa<affine::AffineMinOp, affine::AffineMaxOp>(op)) {
    const AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    for (const AffineExpr result : map.getResults())
      operands.push_back(rangeOf(result, map, op->getOperands()));
  } else if (atom.getType().isIndex() && op->getNumOperands() == 2 &&
             op->getOperand(0).getType().isIndex()) {
    operands = {rangeOf(formOf(op->getOperand(0))), rangeOf(formOf(op->getOperand(1)))};
  }
  if (operands.empty())
    return isa<memref::DimOp>(op) ? Range{.low = 0, .high = kUnbounded} : Range{};

  const auto [least_low, most_low] = std::ranges::minmax(operands, {}, &Range::low);
  const auto [least_high, most_high] = std::ranges::minmax(operands, {}, &Range::high);
  const bool unsigned_alike = least_low.low >= 0;
  const Range& divisor = operands.back();
  if (isa<affine::AffineMinOp, arith::MinSIOp, index::MinSOp>(op))
    return {least_low.low, least_high.high};
  if (isa<affine::AffineMaxOp, arith::MaxSIOp, index::MaxSOp>(op))
    return {most_low.low, most_high.high};
  if (isa<arith::MinUIOp, index::MinUOp, arith::AndIOp>(op) && most_low.low >= 0) {
    return {0, unsigned_alike ? least_high.high : most_low.high};
  }
  if (divisor.low <= 0 || divisor.high == kUnbounded) return {};
  if (isa<arith::RemUIOp, index::RemUOp>(op) || (isa<arith::RemSIOp>(op) && unsigned_alike)) {
    return {0, divisor.high - 1};
  }
  if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op) && unsigned_alike) {
    return {0, quotient(operands.front(), divisor.low).high};
  }
  return {};
}

Range IndexForms::rangeOf(AffineExpr expression, AffineMap map, ValueRange operands) {
  if (const auto form = formOf(expression, map, operands)) return rangeOf(*form);
  const auto binary = cast<AffineBinaryOpExpr>(expression);
  const Range left = rangeOf(binary.getLHS(), map, operands);
  const Range right = rangeOf(binary.getRHS(), map, operands);
  if (expression.getKind() == AffineExprKind::Add) return left + right;
  if (right.low != right.high) return {};
  if (expression.getKind() == AffineExprKind::Mul) return left * right.low;
  if (right.low <= 0) return {};
  if (expression.getKind() == AffineExprKind::Mod) return {0, right.low - 1};
  const int64_t rounding = expression.getKind() == AffineExprKind::CeilDiv ? right.low - 1 : 0;
  return quotient(left + Range{rounding, rounding}, right.low);
}

std::pair<std::optional<int64_t>, bool> IndexForms::tripCount(
    const MappedLoop::Dimension& dimension) {
  const LinearForm span = formOf(dimension.upper).add(formOf(dimension.lower), -1);
  int64_t most = rangeOf(span).high;
  // A tile that ends at min(start + size, n) has no more than `size`.
  for (const auto& [atom, factor] : span.atoms) {
    if (factor != 1) continue;
    for (const LinearForm& candidate : minimumOf(atom)) {
      LinearForm bound = span;
      bound.atoms.erase(atom);
      most = std::min(most, rangeOf(bound.add(candidate)).high);
    }
  }
  if (most == kUnbounded) return {std::nullopt, false};
  const Range step = rangeOf(formOf(dimension.step));
  const int64_t trips =
      llvm::divideCeilSigned(std::max<int64_t>(most, 0), std::max<int64_t>(step.low, 1));
  return {trips, step.low == step.high && span.asConstant().has_value()};
}

std::optional<IdSet> IndexForms::idsOf(Value value) {
  if (const auto known = ids_.find(value); known != ids_.end()) return known->second;
  const std::optional<IdSet> ids = computeIds(value);
  return ids_[value] = ids;
}

std::optional<IdSet> IndexForms::computeIds(Value value) {
  IdSet ids;
  SmallVector<OpFoldResult> inputs;
  Operation* op = value.getDefiningOp();
  if (const auto dimension = dimensionOf(value)) {
    ids[dimension->id] = true;
    inputs = {dimension->lower, dimension->step};
  } else if (op == nullptr) {
    Block* block = value.getParentBlock();
    if (!block->isEntryBlock() || !isa<FunctionOpInterface>(block->getParentOp()))
      return std::nullopt;
  } else if (const std::optional<Id> id = idReadBy(op)) {
    ids[*id] = true;
  } else if (auto global = dyn_cast<gpu::GlobalIdOp>(op)) {
    ids[axisOf(global.getDimension())] = ids[kThreadX + axisOf(global.getDimension())] = true;
  } else if (isa<gpu::LaneIdOp, gpu::SubgroupIdOp>(op)) {
    ids = kThreadIds;
  } else if (isComputation(op) &&
             (isa<gpu::BlockDimOp, gpu::GridDimOp>(op) ||
              llvm::is_contained({"affine", "arith", "index", "math", "memref"},
                                 op->getName().getDialectNamespace()))) {
    llvm::append_range(inputs, op->getOperands());
  } else {
    return std::nullopt;
  }
  for (const OpFoldResult input : inputs) {
    if (!isa<Value>(input)) continue;
    const std::optional<IdSet> more = idsOf(cast<Value>(input));
    if (!more) return std::nullopt;
    ids |= *more;
  }
  return ids;
}

}  // namespace passmill::compiler::portable
