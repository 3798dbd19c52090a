#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/passes/passes.h"

namespace passmill::compiler::portable {
namespace {

// The ROCm libraries return a first result, and take private pointers for the others.
bool isOcml(func::FuncOp callee) { return callee.getName().starts_with("__ocml_"); }

MemRefType cellFor(Type element, func::FuncOp callee) {
  MLIRContext* context = element.getContext();
  if (isOcml(callee)) {
    return MemRefType::get({}, element, MemRefLayoutAttrInterface(),
                           gpu::AddressSpaceAttr::get(context, gpu::AddressSpace::Private));
  }
  return MemRefType::get({}, element, StridedLayoutAttr::get(context, ShapedType::kDynamic, {}));
}

// Whether `buffer` overlaps none of the others. A function that only a host calls may ask that of
// its arguments, and its launch plan then says so.
bool keepApart(Value buffer, ArrayRef<Value> others, func::CallOp call) {
  Overlap worst = Overlap::kNever;
  for (const Value other : others) worst = std::max(worst, overlapOf(buffer, other));
  if (worst != Overlap::kIfArgumentsDo) return worst == Overlap::kNever;
  auto host = call->getParentOfType<func::FuncOp>();
  if (!host || !host.isPublic() || !isa<ModuleOp>(host->getParentOp()) ||
      !SymbolTable::symbolKnownUseEmpty(host, host->getParentOp())) {
    return false;
  }
  host->setAttr(kDisjointAttribute, UnitAttr::get(host.getContext()));
  return true;
}

// The stores of the call's results that the callee can make instead: they follow the call with only
// arithmetic between, and their buffers are not otherwise the call's.
SmallVector<memref::StoreOp> directStores(func::CallOp call) {
  SmallVector<memref::StoreOp> stores(call.getNumResults());
  SmallVector<Value> buffers;
  llvm::copy_if(call.getOperands(), std::back_inserter(buffers),
                [](Value operand) { return isa<BaseMemRefType>(operand.getType()); });
  DenseSet<Value> late(llvm::from_range, call.getResults());
  SmallVector<Operation*> arithmetic;
  for (Operation* op = call->getNextNode(); op != nullptr; op = op->getNextNode()) {
    const auto isLate = [&](Value value) { return late.contains(value); };
    if (isPure(op) && op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>()) {
      if (llvm::any_of(op->getOperands(), isLate)) {
        late.insert_range(op->getResults());
      } else {
        arithmetic.push_back(op);
      }
      continue;
    }
    auto store = dyn_cast<memref::StoreOp>(op);
    const auto result = store ? dyn_cast<OpResult>(store.getValue()) : OpResult();
    if (!result || result.getOwner() != call || !result.hasOneUse() ||
        llvm::any_of(store->getOperands().drop_front(), isLate) ||
        !store.getMemRefType().isStrided() || store.getMemRefType().getMemorySpace() ||
        !keepApart(store.getMemRef(), buffers, call)) {
      break;
    }
    buffers.push_back(store.getMemRef());
    stores[result.getResultNumber()] = store;
    for (Operation* needed : std::exchange(arithmetic, {})) needed->moveBefore(call);
  }
  return stores;
}

Value viewOfElement(Builder& builder, memref::StoreOp store) {
  const MemRefType type = store.getMemRefType();
  if (type.getRank() == 0) return store.getMemRef();
  const SmallVector<OpFoldResult> offsets = store.getIndices();
  const SmallVector<OpFoldResult> ones(offsets.size(), builder.getIndexAttr(1));
  return memref::SubViewOp::create(
      builder, memref::SubViewOp::inferRankReducedResultType({}, type, offsets, ones, ones),
      store.getMemRef(), offsets, ones, ones);
}

void rewrite(func::CallOp call, func::FuncOp callee) {
  const unsigned kept = callee.getNumResults();
  const SmallVector<memref::StoreOp> stores =
      isOcml(callee) ? SmallVector<memref::StoreOp>(call.getNumResults()) : directStores(call);
  Builder builder(call.getLoc(), call);
  SmallVector<Value> operands = call.getOperands();
  SmallVector<std::pair<Value, Value>> temporaries;
  for (auto [result, store] : llvm::drop_begin(llvm::zip(call.getResults(), stores), kept)) {
    const MemRefType cell = cellFor(result.getType(), callee);
    Value place = store
                      ? viewOfElement(builder, store)
                      : memref::AllocaOp::create(builder, MemRefType::Builder(cell).setLayout({}));
    if (store) {
      store->erase();
    } else {
      temporaries.emplace_back(result, place);
    }
    operands.push_back(place.getType() == cell ? place
                                               : memref::CastOp::create(builder, cell, place));
  }
  auto rewritten = func::CallOp::create(builder, callee, operands);
  if (kept > 0) call.getResult(0).replaceAllUsesWith(rewritten.getResult(0));
  for (auto [result, place] : temporaries)
    result.replaceAllUsesWith(memref::LoadOp::create(builder, place, ValueRange()));
  call.erase();
}

class ResultsToOutParams : public ModulePass<ResultsToOutParams, kResultsToOutParams> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ResultsToOutParams)

  static LogicalResult transform(ModuleOp module) {
    const WalkResult walked = module.walk([](func::FuncOp callee) -> WalkResult {
      if (!callee.isExternal() || callee.getNumResults() < 2) return WalkResult::advance();
      SmallVector<func::CallOp> calls;
      for (const SymbolTable::SymbolUse& use :
           SymbolTable::getSymbolUses(callee, callee->getParentOp())
               .value_or(SymbolTable::UseRange({}))) {
        calls.push_back(dyn_cast<func::CallOp>(use.getUser()));
        if (!calls.back())
          return use.getUser()->emitOpError("takes a function of several results as a value");
      }
      const FunctionType old = callee.getFunctionType();
      const unsigned kept = isOcml(callee) ? 1 : 0;
      SmallVector<Type> inputs(old.getInputs());
      for (const Type result : old.getResults().drop_front(kept)) {
        if (!result.isIntOrIndexOrFloat() && !isa<VectorType>(result)) {
          return callee.emitOpError("has a result that cannot be an output argument: ") << result;
        }
        inputs.push_back(cellFor(result, callee));
      }
      callee.setType(
          FunctionType::get(callee.getContext(), inputs, old.getResults().take_front(kept)));
      for (unsigned out = old.getNumInputs(); out < inputs.size(); ++out) {
        callee.setArgAttr(out, kOutAttribute, UnitAttr::get(callee.getContext()));
      }
      for (const func::CallOp call : calls) rewrite(call, callee);
      return WalkResult::advance();
    });
    return failure(walked.wasInterrupted());
  }
};

}  // namespace

const OwnPass kResultsToOutParams = {
    .name = "results-to-out-params",
    .summary = "give an external function of several results output arguments instead",
    .documentation = R"(
Applies to an external function, which is a func.func with no body, that has two or more results. No
C function can have those, so each result becomes an output argument instead.

The new arguments follow the old ones, in the order of the results. Each is a rank-0 memref marked
passmill.out, and the library receives it as a pointer. At a call:
- If a result is only stored, right after the call, the callee writes straight to that element, and
  the store is removed. If that is only right when two arguments of the caller do not overlap, the
  launch plan has disjoint_buffers.
- Otherwise the callee writes to a temporary, which is then loaded.

So libdevice's @__nv_sincosf can be declared as (f32) -> (f32, f32), and so can ROCm's
@__ocml_sincos_f32. A function whose name starts with __ocml_ follows ROCm's convention: it keeps
its first result, and takes pointers to private memory for the others. The signature is checked
against the library's when that is linked.

before
  func.func private @divmod(i32, i32) -> (i32, i32)
  func.func @f(%x: i32, %y: i32, %i: index, %quotients: memref<8xi32>) -> i32 {
    %q, %r = func.call @divmod(%x, %y) : (i32, i32) -> (i32, i32)
    memref.store %q, %quotients[%i] : memref<8xi32>
    return %r : i32
  }
after
  func.func private @divmod(i32, i32, memref<i32, ...> {passmill.out}, memref<i32, ...> {passmill.out})
    memref.subview
    memref.alloca
    call @divmod(...) -> ()
    memref.load

unchanged: a function of one result.
  func.func private @exp(f32) -> f32
)",
    .create = ResultsToOutParams::create,
};

}  // namespace passmill::compiler::portable
