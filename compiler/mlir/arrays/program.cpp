#include "compiler/mlir/arrays/program.h"

#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>

#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/arrays/kernels/shapes.h"
#include "compiler/mlir/arrays/reading/loops.h"
#include "compiler/mlir/attributes.h"

namespace passmill::compiler::portable::arrays {
namespace {

// Front ends compare sizes as i64.
Expr asSize(Expr number) {
  const bool widened =
      number->type.isInteger(64) && isa_and_present<arith::IndexCastOp>(number->op);
  return widened ? number->operands.front() : number;
}

bool onlyNamesMemory(Operation* op) {
  return Values::isPlain(op) ||
         isa<memref::AllocOp, memref::AllocaOp, memref::DeallocOp, memref::AssumeAlignmentOp>(op);
}

void writeKernel(Host& host, const Nest& whole, Expr part) {
  const Nest nest = flattened(host.graph, whole);
  const Exprs folds = nest.all(kFold);
  if (part != nullptr || nest.hasInnerStores() || folds.size() > 1) {
    writeRows(host, nest, part);
  } else if (folds.empty()) {
    if (!writeTransposing(host, nest)) writeElementwise(host, nest);
  } else if (const auto product = Contraction::match(host.graph, folds.front())) {
    writeContraction(host, nest, *product);
  } else {
    writeRows(host, nest);
  }
}

// The elements from the buffer's start to its last one.
Expr reachOf(Graph& graph, const Buffer& buffer) {
  if (buffer.offset == nullptr) return graph.product(buffer.sizes);
  const Exprs last =
      llvm::map_to_vector<4>(buffer.sizes, [&](Expr size) { return graph.add(size, -1); });
  return graph.max(graph.add(addressOf(graph, buffer, last), 1), graph.constant(0));
}

Value makeFlat(Builder& builder, Graph& graph, const Buffer& buffer) {
  const Expr reach = reachOf(graph, buffer);
  const std::optional<int64_t> count = constantOf(reach);
  const Value length = count ? Value() : Evaluator(builder).evaluate(reach);
  const Attribute space =
      buffer.root ? cast<MemRefType>(buffer.root.getType()).getMemorySpace() : Attribute();
  const auto type = MemRefType::get({count.value_or(ShapedType::kDynamic)}, buffer.element,
                                    MemRefLayoutAttrInterface(), space);
  if (buffer.kind == Buffer::Kind::kTemporary && !buffer.pinned)
    return memref::AllocOp::create(builder, type, length ? ValueRange(length) : ValueRange());
  const Value root =
      buffer.contents ? builder.clone(*buffer.root.getDefiningOp())->getResult(0) : buffer.root;
  if (root.getType() == type) return root;
  const OpFoldResult size = count ? OpFoldResult(builder.getIndexAttr(*count)) : length;
  return memref::ReinterpretCastOp::create(builder, type, root, builder.getIndexAttr(0), size,
                                           OpFoldResult(builder.getIndexAttr(1)));
}

}  // namespace

Program::Program(func::FuncOp function, const Machine& machine)
    : function_(function),
      machine_(machine),
      graph_(function.getContext()),
      values_(graph_, function, machine.index_bits) {
  restateSizes();
  learnFromAssertions();
  learnSizes();
  readSteps();
}

// A launch plan knows the sizes of arguments, and not those of views.
void Program::restateSizes() {
  for (memref::DimOp size : llvm::to_vector(function_.getOps<memref::DimOp>())) {
    const Expr expr = values_.of(Value(size));
    if (expr == nullptr || !expr->isFixed()) continue;
    Builder builder(size.getLoc(), size);
    size.replaceAllUsesWith(Evaluator(builder).evaluate(expr));
  }
}

void Program::learnFromAssertions() {
  for (cf::AssertOp assertion : llvm::to_vector(function_.getOps<cf::AssertOp>())) {
    const Expr condition = values_.of(Value(assertion.getArg()));
    if (condition == nullptr || !isPlannable(condition, machine_.index_bits)) continue;
    assertion->setAttr(kOnHostAttribute, UnitAttr::get(function_.getContext()));
    auto comparison = dyn_cast_if_present<arith::CmpIOp>(condition->op);
    if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::eq) continue;
    const auto side = [&](Expr operand) {
      const auto number = dyn_cast_if_present<IntegerAttr>(operand->constant);
      return number && operand->type.isInteger(64) ? graph_.constant(number.getInt())
                                                   : asSize(operand);
    };
    const Expr a = side(condition->operands[0]);
    const Expr b = side(condition->operands[1]);
    if (a == b) {
      assertion.erase();
    } else if (a->type.isIndex() && b->type.isIndex()) {
      values_.equate(a, b);
    }
  }
}

// A loop up to a buffer's size sets all of it only if that size is known not to be negative.
void Program::learnSizes() {
  for (Operation& op : function_.front()) {
    const auto type =
        op.getNumResults() == 1 ? dyn_cast<MemRefType>(op.getResult(0).getType()) : MemRefType();
    for (const int64_t dimension : llvm::seq(type ? type.getRank() : 0))
      values_.sizeOf(op.getResult(0), dimension);
  }
}

// Returns the operations that stay: those, and the loads whose results they use.
DenseSet<Operation*> Program::pin(SmallVector<Operation*> opaque) {
  DenseSet<Operation*> needed(opaque.begin(), opaque.end());
  const auto reach = [&](Value value) {
    if (isa<BaseMemRefType>(value.getType()) && rootOf(value) == value) {
      if (Buffer* buffer = values_.bufferOf(value)) buffer->pinned = true;
    }
    Operation* source = value.getDefiningOp();
    if (source != nullptr && source->getParentOp() == function_ && needed.insert(source).second)
      opaque.push_back(source);
  };
  while (!opaque.empty()) {
    opaque.pop_back_val()->walk([&](Operation* op) {
      if (!isa<memref::DimOp>(op) || !isArgument(op->getOperand(0)))
        llvm::for_each(op->getOperands(), reach);
    });
  }
  return needed;
}

void Program::readSteps() {
  SmallVector<Operation*> opaque;
  std::vector<Step> read;
  for (Operation& op : function_.front().without_terminator()) {
    if (onlyNamesMemory(&op) || op.hasAttr(kOnHostAttribute)) continue;
    std::optional<Nest> nest;
    if (auto load = dyn_cast<memref::LoadOp>(op)) {
      nest = readScalar(graph_, values_, load);
    } else if (op.getNumResults() == 0) {
      nest = readNest(graph_, values_, &op, machine_.index_bits);
    }
    if (!nest) opaque.push_back(&op);
    read.push_back({nest.value_or(Nest{&op}), !nest});
  }
  const DenseSet<Operation*> needed = pin(std::move(opaque));
  for (Step& step : read) {
    const bool stays = needed.contains(step.nest.place);
    if (stays && !step.opaque) steps_.push_back({Nest{step.nest.place}, true});
    if (!stays && step.nest.place->getNumResults() == 0) replaced_.push_back(step.nest.place);
    steps_.push_back(std::move(step));
  }
}

// A temporary takes over the memory of one that is no longer used, if they are alike.
void Program::provideBuffers(Host& host, ArrayRef<Nest> nests) {
  DenseMap<Buffer*, const Nest*> last_use;
  for (const Nest& nest : nests) {
    for (Buffer* buffer : nest.buffers()) last_use[buffer] = &nest;
  }
  SmallVector<Buffer*> unused;
  for (const Nest& nest : nests) {
    Builder builder(nest.place->getLoc(), nest.place);
    const auto isOwn = [](const Buffer* buffer) {
      return buffer->kind == Buffer::Kind::kTemporary && !buffer->pinned;
    };
    for (Buffer* buffer : nest.buffers()) {
      if (host.flat.contains(buffer) ||
          (buffer->contents && buffer->contents.getNumElements() <= machine_.largest_table)) {
        continue;
      }
      buffer->alignment = std::max(buffer->alignment, machine_.least_alignment);
      auto* alike = llvm::find_if(unused, [&](const Buffer* other) {
        return isOwn(buffer) && other->element == buffer->element &&
               graph_.product(other->sizes) == graph_.product(buffer->sizes);
      });
      const Value flat =
          alike != unused.end() ? host.flat.at(*alike) : makeFlat(builder, graph_, *buffer);
      if (alike != unused.end()) unused.erase(alike);
      host.flat[buffer] = flat;
    }
    for (Buffer* buffer : nest.buffers()) {
      if (isOwn(buffer) && last_use.at(buffer) == &nest) unused.push_back(buffer);
    }
  }
}

void Program::writeKernels(bool disjoint) {
  SmallVector<Nest, 0> nests;
  Exprs parts;
  for (const Step& step : steps_) {
    if (step.nest.stores.empty()) continue;
    const Exprs folds = step.nest.all(kFold);
    const bool tiled = folds.size() == 1 && Contraction::match(graph_, folds.front());
    const auto split = tiled ? std::nullopt : splitRows(graph_, step.nest, machine_);
    if (split) nests.push_back(split->parts);
    if (split) parts.push_back(split->part);
    nests.push_back(split ? split->rest : step.nest);
    parts.push_back(nullptr);
  }
  Host host = {.graph = graph_, .machine = machine_, .function = function_, .disjoint = disjoint};
  provideBuffers(host, nests);
  for (const auto& [nest, part] : llvm::zip_equal(nests, parts)) writeKernel(host, nest, part);

  function_->setAttr(kKernelsAttribute, Builder(function_.getLoc(), function_.getContext())
                                            .getI64IntegerAttr(std::ssize(host.kernels)));
  for (Operation* op : replaced_) op->erase();
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(function_.front()))) {
    if (isa<memref::DeallocOp>(op) || isOpTriviallyDead(&op)) op.erase();
  }
}

}  // namespace passmill::compiler::portable::arrays
