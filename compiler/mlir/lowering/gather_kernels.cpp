#include "compiler/mlir/lowering/gather_kernels.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

// Whether each module that has this symbol has a thing of its own, however alike they look.
bool isDefinition(Operation* op) {
  if (auto function = dyn_cast<FunctionOpInterface>(op)) return !function.isExternal();
  if (auto global = dyn_cast<memref::GlobalOp>(op))
    return !global.getConstant() && !global.isExternal();
  auto global = dyn_cast<LLVM::GlobalOp>(op);
  if (!global) return false;
  // An initializer may hold the address of something of that module's.
  return global.getInitializerBlock() != nullptr ||
         (!global.getConstant() &&
          (global.getValueOrNull() || global.getLinkage() != LLVM::Linkage::External));
}

class Gatherer {
 public:
  Gatherer(ModuleOp module, gpu::GPUModuleOp all) : module_(module), all_(all), names_(all) {
    for (Operation& op : *all.getBody()) findCopy(&op);
  }

  void take(gpu::GPUModuleOp source) {
    SmallVector<Operation*> moving;
    SmallVector<std::pair<SymbolOpInterface, StringAttr>> copies;
    for (Operation& op : *source.getBody()) {
      auto symbol = dyn_cast<SymbolOpInterface>(op);
      Operation* rival = symbol ? names_.lookup(symbol.getName()) : nullptr;
      Operation* same = findCopy(&op);
      if (same == nullptr && rival != nullptr && !isDefinition(&op) &&
          OperationEquivalence::isEquivalentTo(rival, &op, OperationEquivalence::IgnoreLocations)) {
        same = rival;
      }
      // Its uses must not mix with those of a copy that is about to get its name.
      if (rival != same) rename(symbol, freeName(symbol.getName(), source));
      if (same == nullptr) {
        moving.push_back(&op);
      } else {
        copies.emplace_back(symbol, SymbolTable::getSymbolName(same));
      }
    }
    for (auto [copy, name] : copies) {
      if (copy.getNameAttr() != name) rename(copy, name);
      copy.erase();
    }
    for (Operation* op : moving) {
      op->moveBefore(all_.getBody(), all_.getBody()->end());
      if (isa<SymbolOpInterface>(op)) names_.insert(op);
    }
  }

 private:
  // An earlier copy of the same variable, or null.
  Operation* findCopy(Operation* op) {
    const Attribute identity = op->getAttr(kVariableAttribute);
    if (!identity || !isa<SymbolOpInterface>(op)) return nullptr;
    Operation* first = variables_.try_emplace(identity, op).first->second;
    return first == op ? nullptr : first;
  }

  StringAttr freeName(StringRef name, gpu::GPUModuleOp source) {
    unsigned number = 1;
    const auto isTaken = [&](StringRef other) {
      return names_.lookup(other) != nullptr || source.lookupSymbol(other) != nullptr;
    };
    return StringAttr::get(module_.getContext(),
                           SymbolTable::generateSymbolName<32>(name, isTaken, number));
  }

  void rename(SymbolOpInterface symbol, StringAttr name) {
    (void)SymbolTable::replaceAllSymbolUses(symbol, name, module_);
    symbol.setName(name);
  }

  ModuleOp module_;
  gpu::GPUModuleOp all_;
  SymbolTable names_;
  DenseMap<Attribute, Operation*> variables_;
};

}  // namespace

gpu::GPUModuleOp gatherKernels(ModuleOp module) {
  SmallVector<gpu::GPUModuleOp> sources;
  module.walk([&](gpu::GPUModuleOp source) { sources.push_back(source); });
  if (sources.empty()) {
    Builder builder = Builder::atBlockBegin(module.getLoc(), module.getBody());
    auto all = gpu::GPUModuleOp::create(builder, "passmill.kernels");
    all.getBody()->getOperations().splice(all.getBody()->end(), module.getBody()->getOperations(),
                                          std::next(all->getIterator()), module.getBody()->end());
    return all;
  }
  gpu::GPUModuleOp all = sources.front();
  Gatherer gatherer(module, all);
  for (const gpu::GPUModuleOp source : llvm::drop_begin(sources)) gatherer.take(source);
  for (Operation& op : *all.getBody()) op.removeAttr(kVariableAttribute);
  module.walk([&](gpu::LaunchFuncOp launch) {
    launch.setKernelAttr(
        SymbolRefAttr::get(all.getNameAttr(), {FlatSymbolRefAttr::get(launch.getKernelName())}));
  });
  all->moveBefore(module.getBody(), module.getBody()->begin());
  return all;
}

}  // namespace passmill::compiler::portable
