#include "compiler/mlir/rewrites/reductions/array_updates.h"

#include <map>

#include "compiler/mlir/analysis/combiner_laws.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {
namespace {

// Numbers the values of a function of `a` and `b`, so that two have one number only if they are
// equal, whatever the order of a commutative operation's operands.
class Shapes {
 public:
  size_t of(Value result, Value a, Value b) {
    numbers_ = {{a, 0}, {b, 1}};
    return numberOf(result);
  }

 private:
  size_t numberOf(Value value) {
    if (const auto known = numbers_.find(value); known != numbers_.end()) return known->second;
    Operation* op = value.getDefiningOp();
    std::vector<size_t> key;
    for (const Value operand : op->getOperands()) key.push_back(numberOf(operand));
    if (op->hasTrait<OpTrait::IsCommutative>() || isExtremum(op)) llvm::sort(key);
    // The condition's number would tell the orders apart, and the choice of its operands does not.
    if (isExtremum(op)) std::erase(key, numberOf(op->getOperand(0)));
    key.push_back(reinterpret_cast<size_t>(op));
    key.push_back(cast<OpResult>(value).getResultNumber());
    return numbers_[value] = shapes_.try_emplace(std::move(key), shapes_.size() + 2).first->second;
  }

  // Such as select(a < b, a, b). Of floats, the order would decide whether a NaN is kept.
  static bool isExtremum(Operation* op) {
    auto select = dyn_cast<arith::SelectOp>(op);
    auto test = select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : arith::CmpIOp();
    return test && test.getPredicate() != arith::CmpIPredicate::eq &&
           test.getPredicate() != arith::CmpIPredicate::ne &&
           llvm::equal(test->getOperands(), op->getOperands().drop_front()) !=
               llvm::equal(llvm::reverse(test->getOperands()), op->getOperands().drop_front());
  }

  DenseMap<Value, size_t> numbers_;
  std::map<std::vector<size_t>, size_t> shapes_;
};

std::optional<ArrayUpdate> matchRegion(memref::GenericAtomicRMWOp atomic) {
  Block& body = atomic.getAtomicBody().front();
  const Value element = body.getArgument(0);
  const Value result = body.getTerminator()->getOperand(0);
  DenseSet<Value> dependent = {element};
  SetVector<Value> inputs;
  const auto isDependent = [&](Value value) { return dependent.contains(value); };
  for (Operation& op : llvm::make_early_inc_range(body.without_terminator())) {
    if (op.getNumRegions() > 0) return std::nullopt;
    if (llvm::none_of(op.getOperands(), isDependent)) {
      op.moveBefore(atomic);
      continue;
    }
    dependent.insert_range(op.getResults());
    inputs.insert_range(llvm::make_filter_range(op.getOperands(), std::not_fn(isDependent)));
  }
  // A counter's operand is a constant.
  if (inputs.size() > 1)
    inputs.remove_if([](Value value) { return matchPattern(value, m_Constant()); });
  if (inputs.size() != 1 || inputs.front().getType() != element.getType() || !isDependent(result))
    return std::nullopt;
  const Value operand = inputs.front();
  if (Shapes shapes; shapes.of(result, element, operand) != shapes.of(result, operand, element))
    return std::nullopt;
  if (lawBrokenBy(body, element, operand) != BrokenLaw::kNone) return std::nullopt;
  return ArrayUpdate{atomic, atomic.getMemref(), operand, combinerOf(result, element, operand)};
}

}  // namespace

std::optional<ArrayUpdate> matchArrayUpdate(Operation* atomic) {
  if (auto generic = dyn_cast<memref::GenericAtomicRMWOp>(atomic)) return matchRegion(generic);
  auto simple = dyn_cast<memref::AtomicRMWOp>(atomic);
  if (!simple || simple.getKind() == arith::AtomicRMWKind::assign) return std::nullopt;
  return ArrayUpdate{atomic, simple.getMemref(), simple.getValue(),
                     [kind = simple.getKind()](Builder& builder, ValueRange a, ValueRange b) {
                       return SmallVector<Value>{
                           arith::getReductionOp(kind, builder, builder.getLoc(), a[0], b[0])};
                     }};
}

}  // namespace passmill::compiler::portable
