#include "compiler/mlir/arrays/kernels/writer.h"

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable::arrays {
namespace {

bool countsFit32Bits(Graph& graph, const Nest& nest) {
  const auto fits = [](Expr count) { return constantOf(count).value_or(INT64_MAX) < (1 << 30); };
  const auto isSmall = [&](Expr node) {
    if (node->is(kDiv) || node->is(kRem)) return fits(node->operands[1]);
    if (node->is(kFold)) return fits(graph.countOf(node->axes));
    return !node->is(kLayout) && (!node->is(kArgument) || isa<FloatType>(node->type));
  };
  // A buffer that was fused away still shows in the indices.
  return llvm::all_of(graph.buffers(),
                      [&](const Buffer& buffer) { return fits(graph.product(buffer.sizes)); }) &&
         llvm::all_of(nest.stores,
                      [&](const Store& store) { return fits(graph.countOf(store.domain)); }) &&
         llvm::all_of(nodesOf(nest.roots()), isSmall);
}

bool differInNameAlone(gpu::GPUFuncOp a, gpu::GPUFuncOp b) {
  NamedAttrList renamed(b->getAttrDictionary());
  renamed.set(SymbolTable::getSymbolAttrName(), a.getNameAttr());
  return renamed.getDictionary(a.getContext()) == a->getAttrDictionary() &&
         OperationEquivalence::isRegionEquivalentTo(&a.getBody(), &b.getBody(),
                                                    OperationEquivalence::IgnoreLocations);
}

}  // namespace

KernelWriter::KernelWriter(Host& host, const Nest& nest, int64_t threads)
    : Evaluator(builder_),
      host_(host),
      threads_(threads),
      launcher_(nest.place->getLoc(), nest.place),
      on_host_(launcher_),
      builder_(nest.place->getLoc(), nest.place->getContext()),
      kernel_(createKernel(host.function,
                           host.function.getName().str() + suffixOfKernel(host.kernels.size()), {},
                           {threads, 1, 1})),
      narrow_(host.machine.index_bits > 32 && countsFit32Bits(host.graph, nest)) {
  builder_.setInsertionPointToEnd(&kernel_.front());
  builder_.setInsertionPoint(gpu::ReturnOp::create(builder_));
  thread_ = graph().known(readId(builder_, kThreadX));
  for (Buffer* buffer : nest.buffers()) {
    const Value view = views_[buffer] = viewOf(buffer);
    const auto argument = dyn_cast<BlockArgument>(view);
    if (!argument) continue;
    const auto set = [&](StringRef name, Attribute value) {
      kernel_.setArgAttr(argument.getArgNumber(), name, value);
    };
    const auto given = dyn_cast_if_present<BlockArgument>(buffer->root);
    if (host.disjoint || !given || host.function.getArgAttr(given.getArgNumber(), "llvm.noalias"))
      set("llvm.noalias", builder_.getUnitAttr());
    if (llvm::isPowerOf2_64(buffer->alignment) && given)
      set("llvm.align", builder_.getI64IntegerAttr(static_cast<int64_t>(buffer->alignment)));
    if (!nest.writes(buffer)) set("llvm.readonly", builder_.getUnitAttr());
  }
}

Value KernelWriter::viewOf(Buffer* buffer) {
  if (const Value flat = host_.flat.lookup(buffer)) return addArgument(flat);
  const Value table = builder_.clone(*buffer->root.getDefiningOp())->getResult(0);
  const int64_t count = buffer->contents.getNumElements();
  const auto type = MemRefType::get({count}, buffer->element, MemRefLayoutAttrInterface(),
                                    cast<MemRefType>(table.getType()).getMemorySpace());
  return memref::ReinterpretCastOp::create(builder_, type, table, 0, count, ArrayRef<int64_t>{1});
}

Value KernelWriter::addArgument(Value operand) {
  const unsigned position = operands_.size();
  operands_.push_back(operand);
  const Value argument =
      kernel_.front().insertArgument(position, operand.getType(), operand.getLoc());
  kernel_.setFunctionType(builder_.getFunctionType(ValueRange(operands_).getTypes(), {}));
  if (const ArrayAttr attributes = kernel_.getArgAttrsAttr()) {
    SmallVector<Attribute> more(attributes.getValue());
    more.push_back(builder_.getDictionaryAttr({}));
    kernel_.setArgAttrsAttr(builder_.getArrayAttr(more));
  }
  return argument;
}

Value KernelWriter::build(Expr expr) {
  if (expr->is(kArgument) || expr->is(kLayout)) return addArgument(on_host_.evaluate(expr));
  if (expr->is(kLoad))
    return memref::LoadOp::create(builder_, views_.at(expr->buffer), evaluate(expr->operands[0]));
  if (narrow_ && (expr->is(kDiv) || expr->is(kRem))) {
    // A GPU divides 64 bits several times as slowly.
    const auto narrowed = [&](Expr index) -> Value {
      return arith::IndexCastUIOp::create(builder_, builder_.getI32Type(), evaluate(index));
    };
    const Value a = narrowed(expr->operands[0]);
    const Value b = narrowed(expr->operands[1]);
    const Value result = expr->is(kDiv) ? Value(arith::DivUIOp::create(builder_, a, b))
                                        : arith::RemUIOp::create(builder_, a, b);
    return arith::IndexCastUIOp::create(builder_, expr->type, result);
  }
  if (expr->is(kMul)) return buildArithmetic(expr, arith::IntegerOverflowFlags::none);
  return Evaluator::build(expr);
}

Exprs KernelWriter::now(ArrayRef<Expr> exprs) { return known(evaluate(exprs)); }

Exprs KernelWriter::known(ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return graph().known(value); });
}

void KernelWriter::hoist(ArrayRef<Expr> roots, Expr axis) {
  DenseSet<Expr> harmless;
  for (const Expr node : unconditionalNodesOf(roots)) {
    const bool may_fault = node->is(kLoad) || node->is(kIf) || node->is(kDiv) || node->is(kRem) ||
                           (node->is(kOp) && !isSpeculatable(node->op));
    if (may_fault || node->uses(axis) || node->usesState() ||
        !llvm::all_of(node->operands, [&](Expr operand) { return harmless.contains(operand); })) {
      continue;
    }
    harmless.insert(node);
    if (node->is(kOp)) evaluate(node);
  }
}

int64_t KernelWriter::mostBlocks() const { return machine().limits.maxGridExtent(0, threads_); }

void KernelWriter::forEachBlock(Expr blocks, function_ref<void(Expr)> body) {
  const Expr own = graph().known(readId(builder_, 0));
  if (constantOf(blocks).value_or(INT64_MAX) <= mostBlocks()) {
    body(own);
    return;
  }
  forEach(own, blocks, graph().constant(mostBlocks()), {}, [&](Expr block, ArrayRef<Expr>) {
    body(block);
    return Exprs();
  });
}

Exprs KernelWriter::forEach(Expr first, Expr end, Expr step, ArrayRef<Expr> carried,
                            function_ref<Exprs(Expr, ArrayRef<Expr>)> body) {
  const SmallVector<Value> bounds = evaluate({first, end, step});
  return known(loop(builder_, bounds[0], bounds[1], bounds[2], evaluate(carried),
                    [&](Value index, ValueRange values) {
                      return evaluate(body(graph().known(index), known(values)));
                    }));
}

void KernelWriter::when(Value condition, function_ref<void()> then,
                        function_ref<void()> otherwise) {
  if (!condition) {
    then();
    return;
  }
  auto choice = scf::IfOp::create(builder_, condition, static_cast<bool>(otherwise));
  const OpBuilder::InsertionGuard restore(builder_);
  builder_.setInsertionPointToStart(choice.thenBlock());
  then();
  if (!otherwise) return;
  builder_.setInsertionPointToStart(choice.elseBlock());
  otherwise();
}

Value KernelWriter::isLess(Expr a, Expr b) {
  const Value left = evaluate(a);
  return portable::isLess(builder_, left, evaluate(b));
}

KernelWriter::Place KernelWriter::clamp(Expr index, Expr size, int64_t fits, int64_t width) {
  if (const std::optional<int64_t> known = constantOf(size); known && *known % fits == 0)
    return {index, {}};
  return {graph().min(index, graph().add(size, -width)), isLess(index, size)};
}

SmallVector<Exprs> KernelWriter::atGroup(ArrayRef<Expr> roots, const Groups& groups, Expr first,
                                         const std::function<void(Substitution&)>& others) {
  SmallVector<Substitution, 1> points;
  for (int64_t point = 0; point < groups.width(); ++point)
    others(points.emplace_back(graph()).set(groups.axis(), graph().add(first, point)));
  // Operands come first, so the first point's form of each is complete when it is needed.
  const SmallVector<Expr> nodes =
      groups.width() > 1 ? unconditionalNodesOf(roots) : SmallVector<Expr>();
  for (const Expr node : nodes) {
    if (node->is(kDiv) && node->uses(groups.axis()) && groups.isUniform(node)) {
      for (Substitution& point : llvm::drop_begin(points)) point.set(node, points.front()(node));
    }
    if (!node->is(kLoad) || node->usesState() || !groups.isVector(*node->buffer, node->operands[0]))
      continue;
    const Expr head = points.front()(node);
    const Exprs elements = llvm::map_to_vector<4>(llvm::seq(groups.width()), [&](int64_t point) {
      return graph().load(node->buffer, graph().add(head->operands[0], point));
    });
    for (auto [point, element] : llvm::zip(points, elements)) point.set(node, element);
    if (llvm::all_of(elements, [&](Expr element) { return remembers(element); })) continue;
    auto vector = vector::LoadOp::create(builder_, VectorType::get(groups.width(), node->type),
                                         views_.at(node->buffer), evaluate(head->operands[0]));
    vector.setAlignment(vectorAlignment(*node->buffer, groups.width()));
    for (const auto [point, element] : llvm::enumerate(elements))
      remember(element, vector::ExtractOp::create(builder_, vector, static_cast<int64_t>(point)));
  }
  return llvm::map_to_vector(points, [&](Substitution& point) { return point(roots); });
}

void KernelWriter::storeGroup(ArrayRef<Store> stores, const Groups& groups, ArrayRef<Exprs> points,
                              Value exists) {
  // All the loads come before any store, since a buffer may be updated in place.
  for (const Exprs& point : points) {
    for (const auto [index, root] : llvm::enumerate(point)) {
      if (index % 2 == 1 || root->loads) evaluate(root);
    }
  }
  when(exists, [&] {
    for (const auto [index, store] : llvm::enumerate(stores)) {
      const Value view = views_.at(store.buffer);
      const SmallVector<Value> values = llvm::map_to_vector(
          points, [&](const Exprs& point) { return evaluate(point[(2 * index) + 1]); });
      if (groups.isVector(*store.buffer, store.indices.front())) {
        const Value vector = vector::FromElementsOp::create(
            builder_, VectorType::get(groups.width(), store.value->type), values);
        vector::StoreOp::create(builder_, vector, view, evaluate(points.front()[2 * index]))
            .setAlignment(vectorAlignment(*store.buffer, groups.width()));
        continue;
      }
      for (const auto& [point, value] : llvm::zip(points, values))
        memref::StoreOp::create(builder_, value, view, evaluate(point[2 * index]));
    }
  });
}

Value KernelWriter::addShared(Type element, int64_t count) {
  const Value buffer = addBuffer(kernel_, gpu::AddressSpace::Workgroup, count, element);
  kernel_.setWorkgroupAttributionAttr(kernel_.getNumWorkgroupAttributions() - 1, "llvm.align",
                                      builder_.getI64IntegerAttr(16));
  return buffer;
}

void KernelWriter::storeShared(Expr value, Value buffer, Expr index) {
  const Value stored = evaluate(value);
  memref::StoreOp::create(builder_, stored, buffer, evaluate(index));
}

Expr KernelWriter::loadShared(Value buffer, Expr index) {
  return graph().known(memref::LoadOp::create(builder_, buffer, evaluate(index)));
}

void KernelWriter::barrierIfRepeated() {
  if (builder_.getInsertionBlock()->getParent()->getParentOfType<scf::ForOp>()) barrier();
}

void KernelWriter::launch(function_ref<Value(Builder&, Evaluator&)> blocks) {
  const Value wanted = blocks(launcher_, on_host_);
  const Value grid =
      launcher_.createOrFold<arith::MinSIOp>(wanted, indexConstant(launcher_, mostBlocks()));
  const Value one = indexConstant(launcher_, 1);
  const Value threads = indexConstant(launcher_, threads_);
  const auto* same = llvm::find_if(
      host_.kernels, [&](gpu::GPUFuncOp earlier) { return differInNameAlone(earlier, kernel_); });
  if (same != host_.kernels.end()) {
    host_.discarded.emplace_back(std::exchange(kernel_, *same)->getParentOp())->remove();
  } else {
    host_.kernels.push_back(kernel_);
    importSymbols(kernel_, host_.function->getParentOp());
  }
  gpu::LaunchFuncOp::create(launcher_, kernel_, gpu::KernelDim3{grid, one, one},
                            gpu::KernelDim3{threads, one, one}, Value(), operands_);
}

void KernelWriter::launch(Expr blocks) {
  launch([&](Builder&, Evaluator& host) { return host.evaluate(blocks); });
}

}  // namespace passmill::compiler::portable::arrays
