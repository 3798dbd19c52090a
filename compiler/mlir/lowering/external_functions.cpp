#include "compiler/mlir/lowering/external_functions.h"

#include <mlir/Conversion/LLVMCommon/MemRefBuilder.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace passmill::compiler::portable {

LogicalResult lowerExternalFunctions(gpu::GPUModuleOp kernels,
                                     function_ref<void(TypeConverter&)> number_spaces) {
  MLIRContext* context = kernels.getContext();
  LLVMTypeConverter types(context);
  number_spaces(types);
  const auto asC = [&](Type type) -> Type {
    const auto buffer = dyn_cast<MemRefType>(type);
    const Type converted = isa<UnrankedMemRefType>(type) ? Type() : types.convertType(type);
    return buffer && converted ? cast<LLVM::LLVMStructType>(converted).getBody().front()
                               : converted;
  };

  for (func::FuncOp declared : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
    if (!declared.isExternal()) continue;
    const SmallVector<Type> inputs = llvm::map_to_vector(declared.getArgumentTypes(), asC);
    const Type result = declared.getNumResults() == 0 ? LLVM::LLVMVoidType::get(context)
                                                      : asC(declared.getResultTypes()[0]);
    if (!result || llvm::is_contained(inputs, Type()) ||
        llvm::any_of(declared.getResultTypes(), llvm::IsaPred<BaseMemRefType>)) {
      return declared.emitOpError("is external, and has a signature that C does not");
    }
    Builder builder(declared.getLoc(), declared);
    auto function = LLVM::LLVMFuncOp::create(builder, declared.getName(),
                                             LLVM::LLVMFunctionType::get(result, inputs));
    kernels.walk([&](func::CallOp call) {
      if (call.getCallee() != declared.getName()) return;
      Builder at(call.getLoc(), call);
      const auto reinterpret = [&](Value value, Type type) {
        return value.getType() == type
                   ? value
                   : UnrealizedConversionCastOp::create(at, type, value).getResult(0);
      };
      const SmallVector<Value> operands =
          llvm::map_to_vector(call.getOperands(), [&](Value operand) {
            const Value converted = reinterpret(operand, types.convertType(operand.getType()));
            const auto buffer = dyn_cast<MemRefType>(operand.getType());
            return buffer ? MemRefDescriptor(converted).bufferPtr(at, call.getLoc(), types, buffer)
                          : converted;
          });
      auto lowered = LLVM::CallOp::create(at, function, operands);
      if (call.getNumResults() > 0)
        call.getResult(0).replaceAllUsesWith(reinterpret(lowered.getResult(), call.getType(0)));
      call.erase();
    });
    declared.erase();
  }
  return success();
}

}  // namespace passmill::compiler::portable
