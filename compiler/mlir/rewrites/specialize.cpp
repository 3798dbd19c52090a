#include "compiler/mlir/rewrites/specialize.h"

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/specialize.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

llvm::Expected<TypedAttr> constantFor(const v1::Specialization& fact, Type type,
                                      const MlirTarget& target) {
  if (auto number = dyn_cast<FloatType>(type)) {
    llvm::Expected<APFloat> value = floatValue(fact, number.getFloatSemantics());
    if (!value) return value.takeError();
    return FloatAttr::get(type, *value);
  }
  if (!type.isSignlessIntOrIndex())
    return cannotSpecialize(fact, "it is not an integer or a floating-point number");
  llvm::Expected<APInt> value = integerValue(
      fact, type.isIndex() ? target.vendor->facts.index_bits : type.getIntOrFloatBitWidth());
  if (!value) return value.takeError();
  return IntegerAttr::get(
      type, type.isIndex() ? value->sext(IndexType::kInternalStorageBitWidth) : *value);
}

llvm::Error foldValue(ModuleOp module, FunctionOpInterface function, const v1::Specialization& fact,
                      const MlirTarget& target) {
  Value argument = function.getArgument(fact.argument());
  llvm::Expected<TypedAttr> value = constantFor(fact, argument.getType(), target);
  if (!value) return value.takeError();
  const WalkResult walked = module.walk([&](gpu::LaunchFuncOp launch) {
    Attribute given;
    return WalkResult(
        failure(kernelOf(launch).getOperation() == function.getOperation() &&
                matchPattern(launch.getKernelOperand(fact.argument()), m_Constant(&given)) &&
                given != *value));
  });
  if (walked.wasInterrupted())
    return cannotSpecialize(fact, "the module launches it with another value");
  Builder builder = Builder::atBlockBegin(argument.getLoc(), &function.front());
  argument.replaceAllUsesWith(arith::ConstantOp::create(builder, *value));
  return llvm::Error::success();
}

llvm::Error fixBlock(FunctionOpInterface function, const v1::Specialization& fact) {
  auto kernel = dyn_cast<gpu::GPUFuncOp>(*function);
  if (!kernel) return cannotSpecialize(fact, "its loops or launches decide its block size");
  const BlockSize block = {fact.block().x(), fact.block().y(), fact.block().z()};
  if (blockSizeOf(kernel).value_or(block) != block)
    return cannotSpecialize(fact, "it requires another block size");
  kernel.setKnownBlockSize(SmallVector<int32_t>(block.begin(), block.end()));
  return llvm::Error::success();
}

// A tensor result is one more buffer after the arguments, of which only the alignment can be given.
size_t countParameters(FunctionOpInterface function, const v1::Specialization& fact) {
  const bool results =
      fact.has_alignment() && llvm::all_of(function.getResultTypes(), llvm::IsaPred<TensorType>);
  return function.getArgumentTypes().size() + (results ? function.getResultTypes().size() : 0);
}

Type typeOf(FunctionOpInterface function, size_t position) {
  const ArrayRef<Type> arguments = function.getArgumentTypes();
  return position < arguments.size() ? arguments[position]
                                     : function.getResultTypes()[position - arguments.size()];
}

// Notes it on a function that is yet to become kernels, which then get it too.
bool keepAlignment(FunctionOpInterface function, const v1::Specialization& fact) {
  if (!isa<func::FuncOp>(function) ||
      function
          .walk([](Operation* op) {
            return WalkResult(failure(isa<gpu::LaunchFuncOp, gpu::LaunchOp>(op)));
          })
          .wasInterrupted()) {
    return false;
  }
  const auto alignment = IntegerAttr::get(IntegerType::get(function.getContext(), 64),
                                          static_cast<int64_t>(fact.alignment()));
  const auto arguments = static_cast<unsigned>(function.getArgumentTypes().size());
  if (fact.argument() < arguments) {
    function.setArgAttr(fact.argument(), "llvm.align", alignment);
  } else {
    function.setResultAttr(fact.argument() - arguments, "llvm.align", alignment);
  }
  return true;
}

}  // namespace

llvm::Expected<bool> specialize(ModuleOp module, const v1::Specialization& fact,
                                const MlirTarget& target) {
  SmallVector<FunctionOpInterface> named;
  module.walk([&](gpu::GPUFuncOp kernel) {
    if (kernel.isKernel() && kernel.getName() == fact.kernel()) named.push_back(kernel);
  });
  if (named.size() > 1) return cannotSpecialize(fact, "several kernels have that name");
  if (auto host = module.lookupSymbol<func::FuncOp>(fact.kernel());
      named.empty() && host && host.isPublic() && !host.isExternal()) {
    if (!SymbolTable::symbolKnownUseEmpty(host, module))
      return cannotSpecialize(fact, "another function calls it");
    named.push_back(host);
  }
  const bool through_llvm = goesThroughLlvm(*target.vendor);
  if (named.empty()) {
    if (through_llvm) return false;
    return cannotSpecialize(fact, "there is no such kernel");
  }

  FunctionOpInterface function = named.front();
  PASSMILL_TRY(fact.has_block() ? fixBlock(function, fact)
                                : checkPosition(fact, countParameters(function, fact)));
  if (fact.has_value()) PASSMILL_TRY(foldValue(module, function, fact, target));
  if (!fact.has_alignment()) return true;
  if (!isa<MemRefType, TensorType>(typeOf(function, fact.argument())))
    return cannotSpecialize(fact, "it is not a buffer, so it has no alignment");
  return keepAlignment(function, fact) || !through_llvm;
}

}  // namespace passmill::compiler::portable
