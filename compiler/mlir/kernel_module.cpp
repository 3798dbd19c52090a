#include "compiler/mlir/kernel_module.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include <set>

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

class Inliner {
 public:
  void expand(Operation* function) {
    if (!started_.insert(function).second) return;
    SmallVector<func::CallOp> calls;
    function->walk([&](func::CallOp call) { calls.push_back(call); });
    for (func::CallOp call : calls) {
      auto callee = symbols_.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
      if (!callee || !callee.getBody().hasOneBlock() ||
          (callee.isPublic() && !isa<gpu::GPUModuleOp>(callee->getParentOp()))) {
        continue;
      }
      expand(callee);
      if (!finished_.contains(callee)) continue;
      OpBuilder builder(call);
      IRMapping values;
      values.map(callee.getArguments(), call.getOperands());
      for (Operation& op : callee.front().without_terminator()) builder.clone(op, values);
      for (auto [result, returned] :
           llvm::zip(call.getResults(), callee.front().back().getOperands())) {
        result.replaceAllUsesWith(values.lookup(returned));
      }
      call.erase();
      inlined_.insert(callee);
    }
    finished_.insert(function);
  }

  void eraseUnused() {
    for (Operation* callee : inlined_) {
      if (SymbolTable::symbolKnownUseEmpty(callee, callee->getParentOp())) callee->erase();
    }
  }

 private:
  SymbolTableCollection symbols_;
  DenseSet<Operation*> started_;
  DenseSet<Operation*> finished_;
  SetVector<Operation*> inlined_;
};

bool shapesLaunch(StringRef attribute) {
  return anyVendorDialect([&](const VendorDialect& dialect) {
    return llvm::any_of(dialect.launch_attributes,
                        [&](StringRef word) { return attribute.contains(word); });
  });
}

}  // namespace

void inlineCalls(ModuleOp module) {
  SmallVector<Operation*> functions;
  module.walk([&](FunctionOpInterface function) { functions.push_back(function); });
  Inliner inliner;
  for (Operation* function : functions) inliner.expand(function);
  inliner.eraseUnused();
}

std::string suffixOfKernel(unsigned number) {
  return number == 0 ? "" : "_" + std::to_string(number + 1);
}

gpu::GPUFuncOp createKernel(func::FuncOp host, StringRef name, TypeRange arguments,
                            const BlockSize& block) {
  auto module = host->getParentOfType<ModuleOp>();
  Builder builder(host.getLoc(), host.getContext());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), builder.getUnitAttr());
  std::string module_name = (name + "_module").str();
  while (module.lookupSymbol(module_name) != nullptr) module_name += "_";
  builder.setInsertionPointAfter(host);
  builder.setInsertionPointToStart(gpu::GPUModuleOp::create(builder, module_name).getBody());

  auto kernel = gpu::GPUFuncOp::create(builder, name, builder.getFunctionType(arguments, {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  kernel.setKnownBlockSize(SmallVector<int32_t>(block.begin(), block.end()));
  for (const NamedAttribute setting : settingsOf(host)) {
    // The launch is not the host's to choose.
    if (!shapesLaunch(setting.getName())) kernel->setAttr(setting.getName(), setting.getValue());
  }
  return kernel;
}

void inheritArgumentAttributes(gpu::GPUFuncOp kernel, func::FuncOp host) {
  FunctionOpInterface signature = host;
  for (unsigned position = 0; position < host.getNumArguments(); ++position) {
    for (const NamedAttribute attribute : signature.getArgAttrs(position)) {
      if (attribute.getName().strref().starts_with("llvm."))
        kernel.setArgAttr(position, attribute.getName(), attribute.getValue());
    }
  }
}

void identifyVariables(Operation* module) {
  for (Operation& op : module->getRegion(0).front()) {
    if (isa<memref::GlobalOp, LLVM::GlobalOp>(op) && !op.hasAttr(kVariableAttribute))
      op.setAttr(kVariableAttribute, DistinctAttr::create(UnitAttr::get(op.getContext())));
  }
}

SmallVector<NamedAttribute> settingsOf(Operation* function) {
  return llvm::filter_to_vector(function->getDiscardableAttrs(), [](NamedAttribute attribute) {
    const StringRef name = attribute.getName();
    const bool vendors = anyVendorDialect([&](const VendorDialect& dialect) {
      return dialect.wraps_llvm && name.contains('.') && name.split('.').first == dialect.name;
    });
    // A gpu.func hands on the attributes of an llvm.func, too.
    return (vendors && !name.ends_with(".kernel")) ||
           llvm::is_contained({"passthrough", "denormal_fp_math", "denormal_fp_math_f32",
                               "fp_contract", "target_features"},
                              name);
  });
}

void importSymbols(gpu::GPUFuncOp kernel, Operation* source) {
  identifyVariables(source);
  Operation* destination = kernel->getParentOp();
  SmallVector<Operation*> pending = {kernel};
  while (!pending.empty()) {
    pending.pop_back_val()->walk([&](Operation* op) {
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr reference) {
        Operation* original = SymbolTable::lookupSymbolIn(source, reference);
        if (original != nullptr && SymbolTable::lookupSymbolIn(destination, reference) == nullptr) {
          pending.push_back(OpBuilder(kernel).clone(*original));
        }
      });
    });
  }
}

bool usesDialect(Operation* root, StringRef dialect) {
  const WalkResult search = root->walk([&](Operation* op) {
    return op->getName().getDialectNamespace() == dialect ? WalkResult::interrupt()
                                                          : WalkResult::advance();
  });
  return search.wasInterrupted();
}

gpu::GPUFuncOp kernelOf(gpu::LaunchFuncOp launch) {
  return launch->getParentOfType<ModuleOp>().lookupSymbol<gpu::GPUFuncOp>(launch.getKernel());
}

BlockSize blockOf(gpu::LaunchFuncOp launch) {
  const auto constant = [](Value extent) { return getConstantIntValue(extent).value_or(0); };
  return {constant(launch.getBlockSizeX()), constant(launch.getBlockSizeY()),
          constant(launch.getBlockSizeZ())};
}

std::optional<BlockSize> blockSizeOf(gpu::GPUFuncOp kernel) {
  if (const auto known = kernel.getKnownBlockSize())
    return BlockSize{(*known)[0], (*known)[1], (*known)[2]};
  std::set<BlockSize> launched;
  kernel->getParentOfType<ModuleOp>().walk([&](gpu::LaunchFuncOp launch) {
    if (launch.getKernelName() != kernel.getName() || kernelOf(launch) != kernel) return;
    launched.insert(blockOf(launch));
  });
  if (launched.size() != 1 || llvm::is_contained(*launched.begin(), 0)) return std::nullopt;
  return *launched.begin();
}

Value addBuffer(gpu::GPUFuncOp kernel, gpu::AddressSpace space, ArrayRef<int64_t> shape,
                Type element) {
  const auto type = MemRefType::get(shape, element, MemRefLayoutAttrInterface(),
                                    gpu::AddressSpaceAttr::get(kernel.getContext(), space));
  return space == gpu::AddressSpace::Workgroup
             ? kernel.addWorkgroupAttribution(type, kernel.getLoc())
             : kernel.addPrivateAttribution(type, kernel.getLoc());
}

std::optional<gpu::AddressSpace> localSpaceOf(Type buffer) {
  const Attribute space = cast<BaseMemRefType>(buffer).getMemorySpace();
  if (const auto named = dyn_cast_or_null<gpu::AddressSpaceAttr>(space)) {
    if (named.getValue() != gpu::AddressSpace::Global) return named.getValue();
  }
  // The numbers that LLVM's GPU back ends use.
  if (const auto numbered = dyn_cast_or_null<IntegerAttr>(space)) {
    if (numbered.getInt() == 3) return gpu::AddressSpace::Workgroup;
    if (numbered.getInt() == 5) return gpu::AddressSpace::Private;
  }
  return std::nullopt;
}

}  // namespace passmill::compiler::portable
