#include "compiler/mlir/launch_plan.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Index/IR/IndexOps.h>

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrites/building.h"
#include "proto/results.h"

namespace passmill::compiler::portable {
namespace {

// Empty if a value cannot be expressed.
using Expression = std::string;
constexpr size_t kMaxExpressionBytes = 4096;

// One number that a buffer's type leaves open.
struct Unknown {
  enum class Kind : uint8_t { kSize, kStride, kOffset };
  Kind kind;
  unsigned dimension;
};

SmallVector<Unknown> unknownsOf(MemRefType type) {
  SmallVector<Unknown> unknowns;
  for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
    if (type.isDynamicDim(dimension)) unknowns.push_back({Unknown::Kind::kSize, dimension});
  }
  if (type.getLayout().isIdentity()) return unknowns;
  const auto [strides, offset] = type.getStridesAndOffset();
  for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
    if (ShapedType::isDynamic(strides[dimension]))
      unknowns.push_back({Unknown::Kind::kStride, dimension});
  }
  if (ShapedType::isDynamic(offset)) unknowns.push_back({Unknown::Kind::kOffset, 0});
  return unknowns;
}

Expression apply(StringRef name, const Expression& a, const Expression& b) {
  if (a.empty() || b.empty() || a.size() + b.size() > kMaxExpressionBytes) return {};
  return (name + "(" + a + "," + b + ")").str();
}

v1::Size sizeFrom(const Expression& expression) {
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
  Planner(FunctionOpInterface function, const MlirTarget& target)
      : function_(function), target_(target) {
    plan_.set_name(validUtf8(function.getName()));
    plan_.set_disjoint_buffers(function->hasAttr(kDisjointAttribute));
    for (const Type type : function.getArgumentTypes()) {
      v1::Function::Parameter& parameter = *plan_.add_parameters();
      const auto buffer = dyn_cast<MemRefType>(type);
      const Type value = buffer ? buffer.getElementType() : type;
      parameter.set_type(spelling(value));
      parameter.set_bytes(bytesOf(value, target));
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

  void addTo(v1::Result& result) {
    *result.add_functions() = std::move(plan_);
    for (v1::Launch& launch : launches_) *result.add_launches() = std::move(launch);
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
      const Expression expression = express(value);
      expressed &= !expression.empty();
      return sizeFrom(expression);
    };
    for (const Value extent : {op.getGridSizeX(), op.getGridSizeY(), op.getGridSizeZ()})
      *launch.add_grid() = size(extent);
    for (const Value extent : {op.getBlockSizeX(), op.getBlockSizeY(), op.getBlockSizeZ()})
      *launch.add_block() = size(extent);
    if (const Value bytes = op.getDynamicSharedMemorySize())
      *launch.mutable_shared_bytes() = size(bytes);
    return addArguments(launch, op.getKernelOperands()) && expressed;
  }

  bool addArguments(v1::Launch& launch, ValueRange operands) {
    for (const Value operand : operands) launch.add_arguments()->set_value(express(operand));
    for (const Value operand : operands) {
      if (const auto type = dyn_cast<MemRefType>(operand.getType())) {
        for (const Unknown& unknown : unknownsOf(type))
          launch.add_arguments()->set_value(express(operand, unknown));
      }
    }
    return llvm::none_of(launch.arguments(),
                         [](const v1::Argument& argument) { return argument.value().empty(); });
  }

  bool addScratch(Value buffer) {
    const auto type = cast<MemRefType>(buffer.getType());
    int64_t fixed = bytesOf(type.getElementType(), target_);
    Expression open;
    for (unsigned dimension = 0; dimension < type.getRank(); ++dimension) {
      if (!type.isDynamicDim(dimension)) {
        fixed *= type.getDimSize(dimension);
        continue;
      }
      const Expression size = express(buffer, {Unknown::Kind::kSize, dimension});
      open = open.empty() ? size : apply("mul", open, size);
      if (open.empty()) return false;
    }
    expressions_[buffer] = "scratch" + std::to_string(plan_.scratch_size());
    *plan_.add_scratch() =
        sizeFrom(open.empty() ? std::to_string(fixed) : apply("mul", open, std::to_string(fixed)));
    return type.getLayout().isIdentity();
  }

  Expression express(Value buffer, Unknown unknown) {
    while (auto cast = buffer.getDefiningOp<memref::CastOp>()) buffer = cast.getSource();
    auto type = dyn_cast<MemRefType>(buffer.getType());
    if (!type || !type.isStrided()) return {};
    const auto [strides, offset] = type.getStridesAndOffset();
    const auto kind = static_cast<size_t>(unknown.kind);
    int64_t known = offset;
    if (unknown.kind != Unknown::Kind::kOffset) {
      known = (unknown.kind == Unknown::Kind::kSize ? type.getShape()
                                                    : ArrayRef(strides))[unknown.dimension];
    }
    if (!ShapedType::isDynamic(known)) return std::to_string(known);
    if (const auto argument = dyn_cast<BlockArgument>(buffer)) {
      constexpr std::array kFormats = {"dim(arg{0},{1})", "stride(arg{0},{1})", "offset(arg{0})"};
      return llvm::formatv(false, kFormats.at(kind), argument.getArgNumber(), unknown.dimension);
    }
    if (unknown.kind != Unknown::Kind::kSize) return {};
    const unsigned index = type.getDynamicDimIndex(unknown.dimension);
    if (auto allocation = buffer.getDefiningOp<memref::AllocOp>())
      return express(allocation.getDynamicSizes()[index]);
    auto allocation = buffer.getDefiningOp<gpu::AllocOp>();
    return allocation ? express(allocation.getDynamicSizes()[index]) : Expression();
  }

  Expression express(Value value) {
    if (const auto known = expressions_.find(value); known != expressions_.end())
      return known->second;
    Expression expression = compute(value);
    return expressions_[value] = std::move(expression);
  }

  Expression compute(Value value) {
    if (const auto argument = dyn_cast<BlockArgument>(value))
      return "arg" + std::to_string(argument.getArgNumber());
    if (APInt integer;
        matchPattern(value, m_ConstantInt(&integer)) && !isa<VectorType>(value.getType())) {
      return llvm::toString(integer, 10, /*Signed=*/integer.getBitWidth() > 1);
    }
    if (FloatAttr number; matchPattern(value, m_Constant(&number))) {
      return llvm::formatv("{0:e17}", number.getValueAsDouble());
    }
    Operation* op = value.getDefiningOp();
    if (auto size = dyn_cast<memref::DimOp>(op); size && size.getConstantIndex()) {
      return express(
          size.getSource(),
          {Unknown::Kind::kSize, static_cast<unsigned>(size.getConstantIndex().value_or(0))});
    }
    if (isa<memref::CastOp, arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp>(op))
      return express(op->getOperand(0));
    if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op)) {
      const AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
      Expression all = express(map.getResult(0), map, op->getOperands());
      for (const AffineExpr result : map.getResults().drop_front()) {
        all = apply(isa<affine::AffineMinOp>(op) ? "min" : "max", all,
                    express(result, map, op->getOperands()));
      }
      return all;
    }
    // Sizes are not negative, so the unsigned operations are the signed ones.
    const StringRef name =
        llvm::TypeSwitch<Operation*, StringRef>(op)
            .Case<arith::AddIOp, index::AddOp>([](auto) { return "add"; })
            .Case<arith::SubIOp, index::SubOp>([](auto) { return "sub"; })
            .Case<arith::MulIOp, index::MulOp>([](auto) { return "mul"; })
            .Case<arith::DivSIOp, arith::DivUIOp, index::DivSOp, index::DivUOp>(
                [](auto) { return "div"; })
            .Case<arith::RemSIOp, arith::RemUIOp, index::RemSOp, index::RemUOp>(
                [](auto) { return "rem"; })
            .Case<arith::CeilDivSIOp, arith::CeilDivUIOp, index::CeilDivSOp, index::CeilDivUOp>(
                [](auto) { return "ceildiv"; })
            .Case<arith::FloorDivSIOp, index::FloorDivSOp>([](auto) { return "floordiv"; })
            .Case<arith::MinSIOp, arith::MinUIOp, index::MinSOp, index::MinUOp>(
                [](auto) { return "min"; })
            .Case<arith::MaxSIOp, arith::MaxUIOp, index::MaxSOp, index::MaxUOp>(
                [](auto) { return "max"; })
            .Default(StringRef());
    return name.empty() ? Expression()
                        : apply(name, express(op->getOperand(0)), express(op->getOperand(1)));
  }

  Expression express(AffineExpr expression, AffineMap map, ValueRange operands) {
    if (const auto constant = dyn_cast<AffineConstantExpr>(expression))
      return std::to_string(constant.getValue());
    if (const auto dimension = dyn_cast<AffineDimExpr>(expression))
      return express(operands[dimension.getPosition()]);
    if (const auto symbol = dyn_cast<AffineSymbolExpr>(expression)) {
      return express(operands[map.getNumDims() + symbol.getPosition()]);
    }
    // In the order of AffineExprKind.
    constexpr std::array kNames = {"add", "mul", "mod", "floordiv", "ceildiv"};
    const auto binary = cast<AffineBinaryOpExpr>(expression);
    return apply(kNames.at(static_cast<size_t>(expression.getKind())),
                 express(binary.getLHS(), map, operands), express(binary.getRHS(), map, operands));
  }

  FunctionOpInterface function_;
  const MlirTarget& target_;
  v1::Function plan_;
  std::vector<v1::Launch> launches_;
  DenseMap<Value, Expression> expressions_;
};

// Passes a buffer whose type leaves something open as a flat one, and rebuilds the view inside.
void expandArgument(gpu::GPUFuncOp kernel, BlockArgument argument, const MlirTarget& target) {
  const auto type = cast<MemRefType>(argument.getType());
  Block& entry = kernel.front();
  Builder builder = Builder::atBlockBegin(argument.getLoc(), &entry);
  const auto [known_strides, known_offset] = type.getStridesAndOffset();
  SmallVector<OpFoldResult> sizes = getAsIndexOpFoldResult(kernel.getContext(), type.getShape());
  SmallVector<OpFoldResult> strides = getAsIndexOpFoldResult(kernel.getContext(), known_strides);
  OpFoldResult offset = builder.getIndexAttr(known_offset);

  SmallVector<Type> inputs(kernel.getArgumentTypes());
  for (const Unknown& unknown : unknownsOf(type)) {
    const Value passed =
        entry.insertArgument(inputs.size(), builder.getIndexType(), argument.getLoc());
    inputs.push_back(passed.getType());
    if (unknown.kind == Unknown::Kind::kOffset) {
      offset = passed;
    } else {
      (unknown.kind == Unknown::Kind::kSize ? sizes : strides)[unknown.dimension] = passed;
    }
  }
  for (int64_t dimension = type.getRank() - 2; type.getLayout().isIdentity() && dimension >= 0;
       --dimension) {
    if (!ShapedType::isDynamic(known_strides[dimension])) continue;
    const Value inner = asIndex(builder, strides[dimension + 1]);
    strides[dimension] =
        arith::MulIOp::create(builder, inner, asIndex(builder, sizes[dimension + 1])).getResult();
  }

  // LLVM passes a bare pointer only for a static shape, which says nothing of what lies behind it.
  const int64_t length = target.dialect == MlirTarget::Dialect::kSpirv ? ShapedType::kDynamic : 1;
  argument.setType(MemRefType::get({length}, type.getElementType(), MemRefLayoutAttrInterface(),
                                   type.getMemorySpace()));
  inputs[argument.getArgNumber()] = argument.getType();
  kernel.setType(builder.getFunctionType(inputs, {}));
  auto view = memref::ReinterpretCastOp::create(builder, type, argument, offset, sizes, strides);
  argument.replaceAllUsesExcept(view, view);
}

void conformToPlan(gpu::GPUFuncOp kernel, const MlirTarget& target) {
  if (const std::optional<BlockSize> block = blockSizeOf(kernel)) {
    kernel.setKnownBlockSize(SmallVector<int32_t>(block->begin(), block->end()));
  }
  // Attributes are by position, and say nothing that the vendors' lowerings need.
  kernel.removeArgAttrsAttr();
  for (const BlockArgument argument :
       llvm::to_vector(kernel.getArguments().take_front(kernel.getArgumentTypes().size()))) {
    const auto type = dyn_cast<MemRefType>(argument.getType());
    if (type && (!type.hasStaticShape() || !type.getLayout().isIdentity()))
      expandArgument(kernel, argument, target);
  }
}

LogicalResult checkLaunch(gpu::LaunchFuncOp launch) {
  gpu::GPUFuncOp kernel = kernelOf(launch);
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

unsigned bytesOf(Type type, const MlirTarget& target) {
  if (const auto vector = dyn_cast<VectorType>(type)) {
    return llvm::PowerOf2Ceil(vector.getNumElements()) * bytesOf(vector.getElementType(), target);
  }
  if (!type.isIntOrFloat()) return indexBytes(target);
  return llvm::PowerOf2Ceil(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8));
}

LogicalResult planLaunches(ModuleOp module, const MlirTarget& target, v1::Result& result) {
  SmallVector<FunctionOpInterface> kernels;
  SetVector<Operation*> hosts;
  const WalkResult walked = module.walk([&](Operation* op) -> WalkResult {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
      hosts.insert(launch->getParentOfType<FunctionOpInterface>());
      return checkLaunch(launch);
    }
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function ||
        !(op->hasAttr("gpu.kernel") || op->hasAttr("nvvm.kernel") || op->hasAttr("rocdl.kernel"))) {
      return WalkResult::advance();
    }
    kernels.push_back(function);
    for (const Type type : function.getArgumentTypes()) {
      if (isa<BaseMemRefType>(type) &&
          !(isa<MemRefType>(type) && cast<MemRefType>(type).isStrided())) {
        return op->emitOpError("takes a buffer that has no rank or no strides: ") << type;
      }
    }
    return WalkResult::advance();
  });
  if (walked.wasInterrupted()) return failure();

  for (Operation* host : hosts) {
    Planner planner(cast<FunctionOpInterface>(host), target);
    if (Operation* obstacle = planner.planHost()) {
      obstacle->emitWarning("a launch plan cannot express this, so there is none for '")
          << cast<FunctionOpInterface>(host).getName()
          << "'; its kernels are compiled all the same";
    } else {
      planner.addTo(result);
    }
  }
  llvm::StringSet<> launched;
  for (const v1::Launch& launch : result.launches()) launched.insert(launch.kernel());
  for (FunctionOpInterface function : kernels) {
    if (!launched.contains(validUtf8(function.getName()))) {
      Planner planner(function, target);
      planner.planKernel();
      planner.addTo(result);
    }
  }

  for (FunctionOpInterface function : kernels) {
    if (auto kernel = dyn_cast<gpu::GPUFuncOp>(*function)) conformToPlan(kernel, target);
  }
  return success();
}

}  // namespace passmill::compiler::portable
