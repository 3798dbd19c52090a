// A choice (aliases.h) becomes a code: the number of its root, then each size, stride and offset
// that its type leaves open. Each use of it becomes a branch with one copy for each root:
//
//   %m = select %c, %a, %b          becomes   %m = select %c, 0, 1
//   %v = load %m[%i]                          %v = if (%m == 0) load %a[%i] else load %b[%i]
//
// The views between the choice and the use are copied into each branch too.
#include "compiler/targets/spirv/mlir/chosen_buffers.h"

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/rewrites/buffers/views.h"
#include "compiler/mlir/rewrites/building.h"
#include "compiler/targets/spirv/mlir/flatten_views.h"

namespace passmill::compiler::portable {
namespace {

// Whether it only hands its buffers on to a choice.
bool passesOn(Operation* op) {
  return isa<arith::SelectOp, RegionBranchOpInterface, BranchOpInterface>(op) ||
         (op->hasTrait<OpTrait::IsTerminator>() && isa<RegionBranchOpInterface>(op->getParentOp()));
}

class Numbering {
 public:
  explicit Numbering(gpu::GPUFuncOp kernel) : kernel_(kernel) {}

  bool findChoices() {
    bool known = true;
    for (const Value buffer : buffersIn(kernel_)) {
      if (!alternativesOf(buffer).empty()) known &= add(buffer);
    }
    return known && !choices_.empty();
  }

  void rewrite() {
    SmallVector<Operation*> users;
    SmallVector<Operation*> views;
    kernel_.walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>)) return;
      const bool view = op->getNumResults() == 1 &&
                        isa<BaseMemRefType>(op->getResult(0).getType()) &&
                        rootOf(op->getResult(0)) != op->getResult(0);
      if (!view) {
        users.push_back(op);
      } else if (choices_.contains(rootOf(op->getResult(0)))) {
        views.push_back(op);
      }
    });
    for (auto [value, choice] : choices_) value.setType(codeType(choice.type));
    for (Operation* op : users) {
      if (!passesOn(op)) continue;
      for (OpOperand& operand : op->getOpOperands()) {
        if (!isa<BaseMemRefType>(operand.get().getType())) continue;
        Builder builder(op->getLoc(), op);
        operand.set(encode(builder, operand.get()));
      }
    }
    // Inner ones first, since copying an operation copies its regions.
    for (Operation* op : llvm::reverse(users)) {
      if (!passesOn(op)) dispatch(op);
    }
    for (Operation* view : llvm::reverse(views)) view->erase();
  }

 private:
  struct Choice {
    MemRefType type;
    SmallVector<Value> roots;
  };

  bool add(Value value) {
    auto type = dyn_cast<MemRefType>(value.getType());
    const SmallVector<Value> roots = rootsOf(value);
    choices_[value] = {type, roots};
    roots_.insert_range(roots);
    // A code has no place for these.
    if (llvm::any_of(alternativesOf(value), [](Value one) { return !shiftsOf(one).empty(); }))
      return false;
    return type && type.isStrided() && !roots.empty() && llvm::all_of(roots, [&](Value root) {
             return (root.getParentBlock() == &kernel_.front() && isa<BlockArgument>(root) &&
                     getElementTypeOrSelf(root) == type.getElementType()) ||
                    root.getDefiningOp<memref::GetGlobalOp>();
           });
  }

  static Type codeType(MemRefType type) {
    const Type word = IntegerType::get(type.getContext(), 32);
    const auto open = static_cast<int64_t>(unknownsOf(type).size());
    return open == 0 ? word : VectorType::get({1 + open}, word);
  }

  static Value wordOf(Builder& builder, Value code, int64_t position) {
    if (!isa<VectorType>(code.getType())) return code;
    return vector::ExtractOp::create(builder, code, position);
  }

  Value numberOf(Builder& builder, Value root) {
    return arith::ConstantIntOp::create(builder, llvm::find(roots_, root) - roots_.begin(), 32);
  }

  // What `buffer`, a choice or a view of one, is if the choice falls on `root`.
  Value assume(Builder& builder, Value buffer, Value root) {
    if (!choices_.contains(buffer)) {
      Operation* view = buffer.getDefiningOp();
      const Value source = assume(builder, view->getOperand(0), root);
      Operation* copy = builder.clone(*view);
      copy->setOperand(0, source);
      return copy->getResult(cast<OpResult>(buffer).getResultNumber());
    }
    const MemRefType type = choices_[buffer].type;
    if (Operation* global = root.getDefiningOp()) root = builder.clone(*global)->getResult(0);
    const MemRefType placed =
        MemRefType::Builder(type).setMemorySpace(cast<MemRefType>(root.getType()).getMemorySpace());
    if (root.getType() != placed) {
      SmallVector<Value> open;
      for (int64_t position = 1; std::cmp_less_equal(position, unknownsOf(type).size()); ++position)
        open.push_back(asIndex(builder, wordOf(builder, buffer, position)));
      root = viewAs(builder, root, placed, open);
    }
    return placed == type ? root : memref::MemorySpaceCastOp::create(builder, type, root);
  }

  Value encode(Builder& builder, Value buffer) {
    const auto type = cast<MemRefType>(buffer.getType());
    const Value source = rootOf(buffer);
    if (source.getDefiningOp<ub::PoisonOp>())
      return arith::ConstantOp::create(builder, builder.getZeroAttr(codeType(type)));
    const bool chosen = choices_.contains(source);
    SmallVector<Value> words = {chosen ? wordOf(builder, source, 0) : numberOf(builder, source)};
    if (unknownsOf(type).empty()) return words.front();
    // The layout is the same whichever root it is.
    auto layout = memref::ExtractStridedMetadataOp::create(
        builder, chosen ? assume(builder, buffer, choices_[source].roots.front()) : buffer);
    for (const Unknown& unknown : unknownsOf(type)) {
      Value number = layout.getOffset();
      if (unknown.kind == Unknown::Kind::kSize) number = layout.getSizes()[unknown.dimension];
      if (unknown.kind == Unknown::Kind::kStride) number = layout.getStrides()[unknown.dimension];
      words.push_back(arith::IndexCastOp::create(builder, builder.getI32Type(), number));
    }
    return vector::FromElementsOp::create(builder, codeType(type), words);
  }

  void dispatch(Operation* op) {
    for (OpOperand& operand : op->getOpOperands()) {
      const Value source = rootOf(operand.get());
      if (!choices_.contains(source)) continue;
      Builder builder(op->getLoc(), op);
      SmallVector<Operation*> copies;
      op->replaceAllUsesWith(copyFor(builder, operand, choices_[source].roots, copies));
      op->erase();
      for (Operation* copy : copies) dispatch(copy);
      return;
    }
  }

  ValueRange copyFor(Builder& builder, OpOperand& use, ArrayRef<Value> roots,
                     SmallVector<Operation*>& copies) {
    if (roots.size() == 1) {
      const Value buffer = assume(builder, use.get(), roots.front());
      copies.push_back(builder.clone(*use.getOwner()));
      copies.back()->setOperand(use.getOperandNumber(), buffer);
      return copies.back()->getResults();
    }
    const Value number = wordOf(builder, rootOf(use.get()), 0);
    const Value first = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, number,
                                              numberOf(builder, roots.front()));
    auto fork = scf::IfOp::create(builder, use.getOwner()->getResultTypes(), first,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
    for (const auto& [block, some] : {std::pair(fork.thenBlock(), roots.take_front()),
                                      std::pair(fork.elseBlock(), roots.drop_front())}) {
      Builder inside = Builder::atBlockEnd(builder.getLoc(), block);
      scf::YieldOp::create(inside, copyFor(inside, use, some, copies));
    }
    return fork.getResults();
  }

  gpu::GPUFuncOp kernel_;
  llvm::MapVector<Value, Choice> choices_;
  SetVector<Value> roots_;
};

}  // namespace

void numberChosenBuffers(gpu::GPUFuncOp kernel) {
  if (Numbering numbering(kernel); numbering.findChoices()) numbering.rewrite();
}

}  // namespace passmill::compiler::portable
