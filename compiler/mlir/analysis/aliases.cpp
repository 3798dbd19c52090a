#include "compiler/mlir/analysis/aliases.h"

namespace passmill::compiler::portable {
namespace {

SmallVector<Value> passedByBranches(BlockArgument argument) {
  SmallVector<Value> passed;
  for (BlockOperand& edge : argument.getOwner()->getUses()) {
    auto branch = dyn_cast<BranchOpInterface>(edge.getOwner());
    const Value value =
        branch ? branch.getSuccessorOperands(edge.getOperandNumber())[argument.getArgNumber()]
               : Value();
    if (!value) return {};
    passed.push_back(value);
  }
  return passed;
}

// A buffer that no other can overlap.
bool isFresh(Value root) {
  if (Operation* op = root.getDefiningOp())
    return isa<memref::AllocOp, memref::AllocaOp, gpu::AllocOp>(op);
  Block* block = root.getParentBlock();
  return block->isEntryBlock() && isa<gpu::GPUFuncOp>(block->getParentOp()) && !isArgument(root);
}

Overlap overlapOfRoots(Value a, Value b, const DenseSet<Value>& apart) {
  if (a == b) return Overlap::kPossible;
  if (isArgument(a) && isArgument(b))
    return apart.contains(a) || apart.contains(b) ? Overlap::kNever : Overlap::kIfArgumentsDo;
  auto first = a.getDefiningOp<memref::GetGlobalOp>();
  auto second = b.getDefiningOp<memref::GetGlobalOp>();
  if (first && second && first.getName() == second.getName()) return Overlap::kPossible;
  return isKnownRoot(a) && isKnownRoot(b) ? Overlap::kNever : Overlap::kPossible;
}

// Whether each stride is more than the smaller ones can add up to.
bool hasSeparatingStrides(MemRefType type) {
  if (!type.hasStaticShape() || !type.isStrided()) return false;
  const SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  SmallVector<std::pair<int64_t, int64_t>> strides_and_sizes;
  for (const auto [stride, size] : llvm::zip(strides, type.getShape())) {
    if (size > 1) strides_and_sizes.emplace_back(stride, size);
  }
  llvm::sort(strides_and_sizes);
  __int128 reach = 0;
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride <= reach) return false;
    reach += __int128{stride} * (size - 1);
  }
  return true;
}

}  // namespace

SmallVector<Value> buffersIn(Operation* function) {
  SmallVector<Value> values;
  function->walk([&](Block* block) {
    llvm::append_range(values, block->getArguments());
    for (Operation& op : *block) llvm::append_range(values, op.getResults());
  });
  llvm::erase_if(values, [](Value value) { return !isa<BaseMemRefType>(value.getType()); });
  return values;
}

Value rootOf(Value buffer) {
  while (Operation* op = buffer.getDefiningOp()) {
    if (!isa<ViewLikeOpInterface, memref::CastOp, memref::MemorySpaceCastOp, memref::TransposeOp,
             memref::ExtractStridedMetadataOp>(op))
      break;
    buffer = op->getOperand(0);
  }
  return buffer;
}

SmallVector<Value> alternativesOf(Value buffer) {
  if (auto select = buffer.getDefiningOp<arith::SelectOp>())
    return {select.getTrueValue(), select.getFalseValue()};
  const auto argument = dyn_cast<BlockArgument>(buffer);
  if (argument && !argument.getOwner()->isEntryBlock()) return passedByBranches(argument);
  auto owner = dyn_cast<RegionBranchOpInterface>(argument ? argument.getOwner()->getParentOp()
                                                          : buffer.getDefiningOp());
  if (!owner) return {};
  RegionBranchInverseSuccessorMapping operands;
  owner.getSuccessorInputOperandMapping(operands);
  return llvm::map_to_vector(operands[buffer], [](OpOperand* operand) { return operand->get(); });
}

SmallVector<Value> rootsOf(Value buffer) {
  SmallVector<Value> roots;
  llvm::SmallSetVector<Value, 8> reached;
  reached.insert(rootOf(buffer));
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value value = reached[next];
    const SmallVector<Value> alternatives = alternativesOf(value);
    for (const Value alternative : alternatives) reached.insert(rootOf(alternative));
    if (alternatives.empty() && !value.getDefiningOp<ub::PoisonOp>()) roots.push_back(value);
  }
  return roots;
}

void addChosenAlike(Operation* function, DenseSet<Value>& roots) {
  SmallVector<SmallVector<Value>> groups;
  for (const Value buffer : buffersIn(function)) {
    if (cast<BaseMemRefType>(buffer.getType()).getMemorySpace() && !alternativesOf(buffer).empty())
      groups.push_back(rootsOf(buffer));
  }
  for (size_t known = 0; known != roots.size();) {
    known = roots.size();
    for (const SmallVector<Value>& group : groups) {
      if (llvm::any_of(group, [&](Value root) { return roots.contains(root); }))
        roots.insert_range(group);
    }
  }
}

bool isArgument(Value root) {
  auto function = dyn_cast<FunctionOpInterface>(root.getParentBlock()->getParentOp());
  const auto argument = dyn_cast<BlockArgument>(root);
  return argument && function && argument.getOwner()->isEntryBlock() &&
         argument.getArgNumber() < function.getArgumentTypes().size();
}

bool isKnownRoot(Value buffer) {
  return isArgument(buffer) || isFresh(buffer) || buffer.getDefiningOp<memref::GetGlobalOp>();
}

Overlap overlapOf(Value a, Value b, const DenseSet<Value>& apart) {
  if (!a || !b) return Overlap::kPossible;
  Overlap worst = Overlap::kNever;
  const SmallVector<Value> others = rootsOf(b);
  for (const Value root : rootsOf(a)) {
    for (const Value other : others) worst = std::max(worst, overlapOfRoots(root, other, apart));
  }
  return worst;
}

bool hasDistinctElements(Value buffer) {
  const auto type = dyn_cast<MemRefType>(buffer.getType());
  if (type && (type.getLayout().isIdentity() || hasSeparatingStrides(type))) return true;
  Operation* op = buffer.getDefiningOp();
  if (auto view = dyn_cast_or_null<memref::SubViewOp>(op);
      view && !llvm::all_of(view.getMixedStrides(), [](OpFoldResult stride) {
        return getConstantIntValue(stride).value_or(0) != 0;
      })) {
    return false;
  }
  return isa_and_present<memref::SubViewOp, memref::CastOp, memref::MemorySpaceCastOp,
                         memref::TransposeOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(op) &&
         hasDistinctElements(op->getOperand(0));
}

}  // namespace passmill::compiler::portable
