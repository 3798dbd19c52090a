#include "compiler/mlir/lowering/launch_plan.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>

#include "compiler/llvm/kernel_table.h"
#include "compiler/mlir/analysis/aliases.h"
#include "compiler/mlir/analysis/plan_expressions.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/buffers/views.h"
#include "support/text.h"

namespace passmill::compiler::portable {
namespace {

// All that cudaMalloc and hipMalloc promise.
constexpr uint64_t kScratchAlignment = 256;

v1::Size sizeFrom(const std::string& expression) {
  v1::Size size;
  int64_t constant = 0;
  if (StringRef(expression).getAsInteger(10, constant)) {
    size.set_expression(expression);
  } else {
    size.set_constant(constant);
  }
  return size;
}

std::string spelling(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return validUtf8(text);
}

// Plans one host function, or one kernel that has none.
class Planner {
 public:
  Planner(FunctionOpInterface function, unsigned index_bits)
      : function_(function), index_bits_(index_bits), expressions_(index_bits) {
    plan_.set_name(validUtf8(function.getName()));
    plan_.set_disjoint_buffers(function->hasAttr(kDisjointAttribute));
    for (const Type type : function.getArgumentTypes()) {
      v1::Function::Parameter& parameter = *plan_.add_parameters();
      const auto buffer = dyn_cast<MemRefType>(type);
      const Type value = buffer ? buffer.getElementType() : type;
      parameter.set_type(spelling(value));
      parameter.set_bytes(bytesOf(value, index_bits));
      parameter.set_buffer(buffer != nullptr);
      for (const int64_t size : buffer ? buffer.getShape() : ArrayRef<int64_t>()) {
        parameter.add_shape(ShapedType::isDynamic(size) ? -1 : size);
      }
    }
  }

  // The operation that a plan cannot express, or null.
  Operation* planHost() {
    if (!function_.getFunctionBody().hasOneBlock()) return function_;
    for (Operation& op : function_.front().without_terminator()) {
      if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
        if (!add(launch)) return launch;
      } else if (isa<memref::AllocOp, gpu::AllocOp>(op)) {
        if (!addScratch(op.getResult(0))) return &op;
      } else if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
        if (!add(assertion)) return assertion;
      } else if (!isMemoryEffectFree(&op) &&
                 !isa<memref::DeallocOp, gpu::DeallocOp, gpu::WaitOp>(op)) {
        return &op;
      }
    }
    return nullptr;
  }

  void planKernel() {
    auto kernel = dyn_cast<gpu::GPUFuncOp>(*function_);
    v1::Launch& launch = startLaunch(function_.getName());
    if (const std::optional<BlockSize> block = kernel ? blockSizeOf(kernel) : std::nullopt) {
      for (const int64_t extent : *block) launch.add_block()->set_constant(extent);
    }
    if (const auto grid = kernel ? kernel.getKnownGridSize() : std::nullopt) {
      for (const int32_t extent : *grid) launch.add_grid()->set_constant(extent);
    }
    addArguments(launch, function_.getArguments().take_front(function_.getArgumentTypes().size()));
  }

  void addTo(KernelTable& table) {
    *table.functions.Add() = std::move(plan_);
    for (v1::Launch& launch : launches_) *table.launches.Add() = std::move(launch);
  }

 private:
  v1::Launch& startLaunch(StringRef kernel) {
    v1::Launch& launch = launches_.emplace_back();
    launch.set_kernel(validUtf8(kernel));
    launch.set_function(plan_.name());
    launch.mutable_shared_bytes()->set_constant(0);
    return launch;
  }

  bool add(gpu::LaunchFuncOp op) {
    v1::Launch& launch = startLaunch(op.getKernelName());
    bool expressed = !op.hasClusterSize();
    const auto size = [&](Value value) {
      const std::string expression = expressions_.ofSize(value).text;
      expressed &= !expression.empty();
      return sizeFrom(expression);
    };
    for (const Value extent : {op.getGridSizeX(), op.getGridSizeY(), op.getGridSizeZ()})
      *launch.add_grid() = size(extent);
    for (const Value extent : {op.getBlockSizeX(), op.getBlockSizeY(), op.getBlockSizeZ()})
      *launch.add_block() = size(extent);
    if (const Value bytes = op.getDynamicSharedMemorySize())
      *launch.mutable_shared_bytes() = size(bytes);
    for (const Value operand : op.getKernelOperands()) addIfConstant(rootOf(operand));
    return addArguments(launch, op.getKernelOperands()) && expressed;
  }

  bool add(cf::AssertOp op) {
    v1::Function::Assertion& assertion = *plan_.add_assertions();
    assertion.set_condition(expressions_.ofArgument(op.getArg()));
    assertion.set_message(validUtf8(op.getMsg()));
    return !assertion.condition().empty();
  }

  void addIfConstant(Value buffer) {
    auto use = buffer.getDefiningOp<memref::GetGlobalOp>();
    if (!use) return;
    auto [entry, added] = constants_.try_emplace(use.getNameAttr());
    auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(use, use.getNameAttr());
    std::optional<std::string> bytes =
        added ? contentsOf(global.getConstantInitValue(), index_bits_) : std::nullopt;
    if (bytes) {
      entry->second = "constant" + std::to_string(plan_.constants_size());
      plan_.add_constants(*std::move(bytes));
    }
    expressions_.name(buffer, entry->second);
  }

  bool addArguments(v1::Launch& launch, ValueRange operands) {
    for (const Value operand : operands)
      launch.add_arguments()->set_value(expressions_.ofArgument(operand));
    for (const Value operand : operands) {
      if (const auto type = dyn_cast<MemRefType>(operand.getType())) {
        for (const Unknown& unknown : unknownsOf(type))
          launch.add_arguments()->set_value(expressions_.of(operand, unknown).text);
      }
    }
    return llvm::none_of(launch.arguments(),
                         [](const v1::Argument& argument) { return argument.value().empty(); });
  }

  bool addScratch(Value buffer) {
    const auto type = cast<MemRefType>(buffer.getType());
    Term fixed = Term::constant(bytesOf(type.getElementType(), index_bits_));
    Term open = Term::constant(1);
    for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
      Term& product = type.isDynamicDim(dimension) ? open : fixed;
      product = mul(product, expressions_.of(buffer, {Unknown::Kind::kSize, dimension}));
    }
    expressions_.name(buffer, "scratch" + std::to_string(plan_.scratch_size()));
    const Term bytes = mul(open, fixed);
    *plan_.add_scratch() = sizeFrom(bytes.text);
    return !bytes.text.empty() && type.getLayout().isIdentity();
  }

  FunctionOpInterface function_;
  unsigned index_bits_;
  v1::Function plan_;
  std::vector<v1::Launch> launches_;
  PlanExpressions expressions_;
  // By the global's name.
  DenseMap<Attribute, std::string> constants_;
};

// Passes a buffer whose type leaves something open as a flat one, and rebuilds the view inside.
void expandArgument(gpu::GPUFuncOp kernel, BlockArgument argument, const VendorFacts& vendor) {
  const auto type = cast<MemRefType>(argument.getType());
  Block& entry = kernel.front();
  Builder builder = Builder::atBlockBegin(argument.getLoc(), &entry);
  SmallVector<Type> inputs(kernel.getArgumentTypes());
  SmallVector<Value> unknowns(unknownsOf(type).size());
  for (Value& passed : unknowns) {
    passed = entry.insertArgument(inputs.size(), builder.getIndexType(), argument.getLoc());
    inputs.push_back(passed.getType());
  }

  // LLVM passes a bare pointer only for a static shape, which says nothing of what lies behind it.
  const int64_t length = vendor.has_pointers ? 1 : ShapedType::kDynamic;
  argument.setType(MemRefType::get({length}, type.getElementType(), MemRefLayoutAttrInterface(),
                                   type.getMemorySpace()));
  inputs[argument.getArgNumber()] = argument.getType();
  kernel.setType(builder.getFunctionType(inputs, {}));
  const Value view = viewAs(builder, argument, type, unknowns);
  argument.replaceAllUsesExcept(view, view.getDefiningOp());
}

void conformToPlan(gpu::GPUFuncOp kernel, const VendorFacts& vendor) {
  if (const std::optional<BlockSize> block = blockSizeOf(kernel)) {
    kernel.setKnownBlockSize(SmallVector<int32_t>(block->begin(), block->end()));
  }
  for (const BlockArgument argument :
       llvm::to_vector(kernel.getArguments().take_front(kernel.getArgumentTypes().size()))) {
    const auto type = dyn_cast<MemRefType>(argument.getType());
    if (type && (!type.hasStaticShape() || !type.getLayout().isIdentity()))
      expandArgument(kernel, argument, vendor);
  }
}

KnownSizes constantsOf(gpu::KernelDim3 sizes) {
  return {getConstantIntValue(sizes.x), getConstantIntValue(sizes.y), getConstantIntValue(sizes.z)};
}

KnownSizes constantsOf(std::optional<ArrayRef<int32_t>> sizes) {
  return sizes ? KnownSizes{(*sizes)[0], (*sizes)[1], (*sizes)[2]} : KnownSizes();
}

LogicalResult checkBuffer(Value buffer, gpu::GPUFuncOp kernel) {
  if (localSpaceOf(buffer.getType())) {
    return emitError(buffer.getLoc())
           << "a launch cannot pass a buffer in workgroup or private memory, which lasts only as "
              "long as a block";
  }
  auto allocation = buffer.getDefiningOp<memref::AllocOp>();
  if (!allocation || allocation.getAlignment().value_or(0) <= kScratchAlignment || !kernel)
    return success();
  const WalkResult walked = kernel.walk([](Operation* op) {
    return WalkResult(failure(isa<memref::ExtractAlignedPointerAsIndexOp, CallOpInterface>(op)));
  });
  if (!walked.wasInterrupted()) return success();
  return allocation.emitOpError("becomes a scratch buffer, and the limit of its alignment is ")
         << kScratchAlignment;
}

bool isKernel(Operation* function) {
  return function->hasAttr("gpu.kernel") || anyVendorDialect([&](const VendorDialect& dialect) {
           return function->hasAttr(dialect.kernel_attribute);
         });
}

LogicalResult checkKernel(FunctionOpInterface function, const VendorFacts& vendor) {
  for (const Type type : function.getArgumentTypes()) {
    if (isa<BaseMemRefType>(type) && !(isa<MemRefType>(type) && cast<MemRefType>(type).isStrided()))
      return function.emitOpError("takes a buffer that has no rank or no strides: ") << type;
  }
  auto kernel = dyn_cast<gpu::GPUFuncOp>(*function);
  if (!kernel) return success();
  return checkLaunchSizes(kernel, vendor.launch_limits, constantsOf(kernel.getKnownGridSize()),
                          constantsOf(kernel.getKnownBlockSize()));
}

LogicalResult checkLaunch(gpu::LaunchFuncOp launch, const VendorFacts& vendor) {
  if (failed(checkLaunchSizes(launch, vendor.launch_limits,
                              constantsOf(launch.getGridSizeOperandValues()),
                              constantsOf(launch.getBlockSizeOperandValues())))) {
    return failure();
  }
  gpu::GPUFuncOp kernel = kernelOf(launch);
  for (const Value operand : launch.getKernelOperands()) {
    if (isa<BaseMemRefType>(operand.getType()) && failed(checkBuffer(operand, kernel)))
      return failure();
  }
  const auto known = kernel ? kernel.getKnownBlockSize() : std::nullopt;
  if (!known) return success();
  const std::array given = {launch.getBlockSizeX(), launch.getBlockSizeY(), launch.getBlockSizeZ()};
  for (const auto [extent, expected] : llvm::zip(given, *known)) {
    if (getConstantIntValue(extent).value_or(expected) != expected) {
      return launch.emitOpError("has another block size than its kernel's known_block_size");
    }
  }
  return success();
}

}  // namespace

LogicalResult planLaunches(ModuleOp module, const VendorFacts& vendor, KernelTable& table) {
  SmallVector<FunctionOpInterface> kernels;
  SetVector<Operation*> hosts;
  const WalkResult walked = module.walk([&](Operation* op) -> WalkResult {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
      hosts.insert(launch->getParentOfType<FunctionOpInterface>());
      return checkLaunch(launch, vendor);
    }
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function || !isKernel(op)) return WalkResult::advance();
    kernels.push_back(function);
    return checkKernel(function, vendor);
  });
  if (walked.wasInterrupted()) return failure();

  for (Operation* host : hosts) {
    Planner planner(cast<FunctionOpInterface>(host), vendor.index_bits);
    if (Operation* obstacle = planner.planHost()) {
      obstacle->emitWarning("a launch plan cannot express this, so there is none for '")
          << cast<FunctionOpInterface>(host).getName()
          << "'; its kernels are compiled all the same";
    } else {
      planner.addTo(table);
    }
  }
  llvm::StringSet<> launched;
  for (const v1::Launch& launch : table.launches) launched.insert(launch.kernel());
  for (FunctionOpInterface function : kernels) {
    if (!launched.contains(validUtf8(function.getName()))) {
      Planner planner(function, vendor.index_bits);
      planner.planKernel();
      planner.addTo(table);
    }
  }

  for (FunctionOpInterface function : kernels) {
    if (auto kernel = dyn_cast<gpu::GPUFuncOp>(*function)) conformToPlan(kernel, vendor);
  }
  return success();
}

}  // namespace passmill::compiler::portable
