#include "compiler/mlir/rewrites/reductions/kernel_sequence.h"

#include "compiler/mlir/analysis/plan_expressions.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/rewrites/building.h"

namespace passmill::compiler::portable {

KernelSequence::KernelSequence(func::FuncOp host, unsigned index_bits)
    : host_(host),
      index_bits_(index_bits),
      words_(index_bits),
      launcher_(host.getLoc(), host.front().getTerminator()),
      builder_(host.getLoc(), host.getContext()),
      operands_(host.getArguments().begin(), host.getArguments().end()) {
  const auto isKnown = [&](Value value) {
    return isa<BlockArgument>(value) || staysOnHost(value.getDefiningOp());
  };
  host.walk([](memref::DeallocOp op) { op.erase(); });
  for (Operation& op : llvm::make_early_inc_range(host.front().without_terminator())) {
    const bool known = op.getNumRegions() == 0 && llvm::all_of(op.getOperands(), isKnown);
    const bool launched = isa<memref::AllocOp>(op) && !op.use_empty() &&
                          llvm::all_of(op.getUsers(), llvm::IsaPred<gpu::LaunchFuncOp>);
    if (launched || isa<gpu::LaunchFuncOp>(op) || op.hasAttr(kOnHostAttribute) ||
        (known && isMemoryEffectFree(&op))) {
      on_host_.insert(&op);
    } else if (known && isa<memref::AllocOp, memref::AllocaOp>(op) &&
               !localSpaceOf(op.getResult(0).getType()) &&
               llvm::all_of(op.getOperands(), [&](Value size) { return isPlannable(size); })) {
      const Value buffer = op.getResult(0);
      auto allocation = IRRewriter(&op).replaceOpWithNewOp<memref::AllocOp>(
          &op, cast<MemRefType>(buffer.getType()), op.getOperands(),
          op.getAttrOfType<IntegerAttr>("alignment"));
      operands_.push_back(allocation);
      on_host_.insert(allocation);
    } else {
      original_.push_back(&op);
    }
  }
}

bool KernelSequence::isPlannable(Value value) const {
  SetVector<Value> pending;
  pending.insert(value);
  for (size_t next = 0; next < pending.size(); ++next) {
    Operation* op = pending[next].getDefiningOp();
    if (op == nullptr) continue;
    if (!staysOnHost(op)) return false;
    pending.insert_range(op->getOperands());
  }
  return PlanExpressions(index_bits_).canState(value);
}

Builder& KernelSequence::begin(StringRef suffix, Value blocks, int64_t threads) {
  std::string name = (host_.getName() + suffix).str();
  gpu::GPUFuncOp kernel =
      createKernel(host_, name, ValueRange(operands_).getTypes(), {threads, 1, 1});
  const Value one = indexConstant(launcher_, 1);
  kernels_.emplace_back(kernel, gpu::LaunchFuncOp::create(
                                    launcher_, kernel, gpu::KernelDim3{blocks, one, one},
                                    gpu::KernelDim3{indexConstant(launcher_, threads), one, one},
                                    Value(), operands_));
  values_.clear();
  values_.map(operands_, kernel.getArguments());
  // It gets its size at the end.
  scratch_ =
      kernel.front().addArgument(MemRefType::get({1}, builder_.getI32Type()), host_.getLoc());
  builder_.setInsertionPointToEnd(&kernel.front());
  builder_.setInsertionPoint(gpu::ReturnOp::create(builder_));
  return builder_;
}

Value KernelSequence::bring(Value value) {
  if (values_.contains(value)) return values_.lookup(value);
  if (staysOnHost(value.getDefiningOp())) return copyComputation(builder_, value, values_);
  values_.map(value, load(saved_.at(value), indexConstant(builder_, 0)).front());
  return values_.lookup(value);
}

void KernelSequence::bringInputs(ArrayRef<Operation*> ops) {
  for (Operation* op : ops) {
    SetVector<Value> inputs;
    inputs.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    for (const Value input : inputs) {
      if (!llvm::is_contained(ops, input.getDefiningOp())) bring(input);
    }
  }
}

LogicalResult KernelSequence::saveOutputs(ArrayRef<Operation*> ops) {
  const auto isElsewhere = [&](Operation* user) {
    return !llvm::is_contained(ops, host_.front().findAncestorOpInBlock(*user));
  };
  for (Operation* op : ops) {
    for (const Value result : op->getResults()) {
      if (llvm::none_of(result.getUsers(), isElsewhere)) continue;
      if (isa<memref::AllocOp, memref::AllocaOp>(op) && op->getNumOperands() > 0)
        return op->emitOpError("has a size that is not known before the launch");
      if (isa<BaseMemRefType>(result.getType()) && op->getNumRegions() > 0) {
        return op->emitOpError(
            "gives a tensor or buffer that is chosen at run time, so no later kernel can be given "
            "it. A branch may give tensors if their shapes are static and it has no gather, loop "
            "or division that could fault, and a loop if it has a small, constant trip count");
      }
      if (!Words::canHold(result.getType())) {
        return op->emitOpError(
            "gives a value that is not a number, and so cannot pass to a later kernel");
      }
      store(saved_[result] = reserve(result.getType(), 1), indexConstant(builder_, 0),
            values_.lookup(result));
    }
  }
  return success();
}

int64_t KernelSequence::wordsOf(TypeRange types) {
  Block trial;
  Builder builder(host_.getLoc(), host_.getContext());
  builder.setInsertionPointToEnd(&trial);
  for (const Type type : types) trial.addArgument(type, host_.getLoc());
  return static_cast<int64_t>(words_.pack(builder, trial.getArguments()).size());
}

KernelSequence::Records KernelSequence::reserve(TypeRange types, int64_t count) {
  Records records = {
      .first = scratch_words_, .words = wordsOf(types), .types = SmallVector<Type>(types)};
  scratch_words_ += records.words * count;
  return records;
}

Value KernelSequence::address(const Records& records, Value index, int64_t word) {
  const Value start =
      builder_.createOrFold<arith::MulIOp>(index, indexConstant(builder_, records.words));
  return builder_.createOrFold<arith::AddIOp>(start, indexConstant(builder_, records.first + word));
}

void KernelSequence::store(const Records& records, Value index, ValueRange values) {
  for (const auto [word, bits] : llvm::enumerate(words_.pack(builder_, values))) {
    memref::StoreOp::create(builder_, bits, scratch_,
                            address(records, index, static_cast<int64_t>(word)));
  }
}

SmallVector<Value> KernelSequence::load(const Records& records, Value index) {
  SmallVector<Value> bits;
  for (int64_t word = 0; word < records.words; ++word) {
    bits.push_back(memref::LoadOp::create(builder_, scratch_, address(records, index, word)));
  }
  return words_.unpack(builder_, bits, records.types);
}

void KernelSequence::finish() {
  const auto type = MemRefType::get({scratch_words_}, builder_.getI32Type());
  Builder first = Builder::atBlockBegin(host_.getLoc(), &host_.front());
  const Value scratch = scratch_words_ > 0 ? memref::AllocOp::create(first, type) : Value();
  for (auto [kernel, launch] : kernels_) {
    Block& entry = kernel.front();
    entry.getArguments().back().setType(type);
    if (entry.getArguments().back().use_empty()) {
      entry.eraseArgument(entry.getNumArguments() - 1);
    } else {
      launch.getKernelOperandsMutable().append(scratch);
    }
    kernel.setFunctionType(builder_.getFunctionType(entry.getArgumentTypes(), {}));
    inheritArgumentAttributes(kernel, host_);
    importSymbols(kernel, host_->getParentOp());
  }
  for (Operation* op : llvm::reverse(original_)) op->erase();
}

}  // namespace passmill::compiler::portable
