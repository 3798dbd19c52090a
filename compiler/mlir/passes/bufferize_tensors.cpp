#include <mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Bufferization/IR/Bufferization.h>
#include <mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/ControlFlow/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Linalg/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h>
#include <mlir/Dialect/MLProgram/IR/MLProgram.h>
#include <mlir/Dialect/MemRef/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h>
#include <mlir/Dialect/Vector/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Vector/Transforms/SubsetOpInterfaceImpl.h>
#include <mlir/Transforms/CSE.h>

#include "compiler/mlir/analysis/mapped_loops.h"
#include "compiler/mlir/arrays/loop_forms.h"
#include "compiler/mlir/arrays/tensor_forms.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/passes.h"

namespace passmill::compiler::portable {
namespace {

bool hasTensors(FunctionType type) {
  return llvm::any_of(type.getInputs(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(type.getResults(), llvm::IsaPred<TensorType>);
}

LogicalResult checkSignature(func::FuncOp function) {
  if (function.isExternal())
    return function.emitOpError("takes or returns tensors, and has no body");
  if (!function.isPublic() || !function.getBody().hasOneBlock() ||
      !SymbolTable::symbolKnownUseEmpty(function, function->getParentOp())) {
    return function.emitOpError(
        "takes or returns tensors, so it must be one block, and be private if another calls it");
  }
  const FunctionType type = function.getFunctionType();
  for (const Type each : llvm::concat<const Type>(type.getInputs(), type.getResults())) {
    const auto tensor = dyn_cast<TensorType>(each);
    if (tensor && (!tensor.hasRank() || cast<RankedTensorType>(tensor).getEncoding() ||
                   !tensor.getElementType().isIntOrIndexOrFloat())) {
      return function.emitOpError("needs ranked, dense tensors of floats or integers, not ")
             << tensor;
    }
  }
  const auto fitsBuffer = [](Type result) {
    return isa<TensorType>(result) || result.isSignlessIntOrIndexOrFloat();
  };
  if (llvm::all_of(type.getResults(), fitsBuffer)) return success();
  return function.emitOpError("can return only tensors and numbers");
}

Type withoutSign(Type type) {
  const auto tensor = dyn_cast<TensorType>(type);
  if (!tensor || !tensor.getElementType().isInteger()) return type;
  return tensor.cloneWith(std::nullopt,
                          IntegerType::get(type.getContext(), tensor.getElementTypeBitWidth()));
}

// Front ends keep the signs of integers in the signature, and cast them away in the body. The casts
// made here cancel those. A result that is a number becomes a tensor of rank 0.
void normalizeSignature(func::FuncOp function) {
  Builder builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    const Type given = argument.getType();
    if (withoutSign(given) == given) continue;
    argument.setType(withoutSign(given));
    auto cast = UnrealizedConversionCastOp::create(builder, given, argument);
    argument.replaceAllUsesExcept(cast.getResult(0), cast);
  }
  Operation* exit = function.front().getTerminator();
  builder.setInsertionPoint(exit);
  for (OpOperand& result : exit->getOpOperands()) {
    const Type given = result.get().getType();
    if (!isa<TensorType>(given)) {
      result.set(
          tensor::FromElementsOp::create(builder, RankedTensorType::get({}, given), result.get()));
    } else if (withoutSign(given) != given) {
      result.set(UnrealizedConversionCastOp::create(builder, withoutSign(given), result.get())
                     .getResult(0));
    }
  }
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), exit->getOperandTypes()));
}

// Bufferization passes buffers through loops and branches that leave them as they are, and copies
// slices onto equal ones.
void simplifyBuffers(func::FuncOp function) {
  SmallVector<Operation*> carriers;
  function.walk([&](Operation* op) {
    if (isa<scf::SCFDialect>(op->getDialect()) && !hasMapping(op) &&
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>)) {
      carriers.push_back(op);
    }
  });
  RewritePatternSet patterns(function.getContext());
  scf::ForOp::getCanonicalizationPatterns(patterns, function.getContext());
  scf::IfOp::getCanonicalizationPatterns(patterns, function.getContext());
  scf::WhileOp::getCanonicalizationPatterns(patterns, function.getContext());
  (void)applyOpPatternsGreedily(
      carriers, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
  IRRewriter rewriter(function);
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

// Each result becomes an argument. The code that made it in a new buffer makes it there instead.
void returnThroughArguments(func::FuncOp function) {
  Operation* exit = function.front().getTerminator();
  const SmallVector<Type> results(function.getResultTypes());
  for (const auto [position, type] : llvm::enumerate(results)) {
    (void)function.insertArgument(function.getNumArguments(), type,
                                  function.getResultAttrDict(position), function.getLoc());
    const Value out = function.getArguments().back();
    Value made = exit->getOperand(position);
    while (auto cast = made.getDefiningOp<memref::CastOp>()) made = cast.getSource();
    auto allocation = made.getDefiningOp<memref::AllocOp>();
    Builder builder(exit->getLoc(), allocation ? allocation->getNextNode() : exit);
    if (!allocation) made = exit->getOperand(position);
    for (const int64_t dimension : llvm::seq(cast<MemRefType>(type).getRank())) {
      requireSameSize(builder, {made, dimension}, {out, dimension},
                      "result " + Twine(position) + " has another size in dimension " +
                          Twine(dimension) + " than its buffer");
    }
    if (!allocation) {
      memref::CopyOp::create(builder, made, out);
      continue;
    }
    const Value same = builder.createOrFold<memref::CastOp>(made.getType(), out);
    made.replaceUsesWithIf(same, [&](OpOperand& use) {
      return !isa<memref::DimOp>(use.getOwner()) || use.getOwner()->getBlock() != exit->getBlock();
    });
  }
  exit->setOperands({});
  function.removeResAttrsAttr();
  function.setType(FunctionType::get(function.getContext(), function.getArgumentTypes(), {}));
  function->setAttr(kDisjointAttribute, UnitAttr::get(function.getContext()));
  function->setAttr(kKernelsAttribute,
                    IntegerAttr::get(IntegerType::get(function.getContext(), 64), 0));
}

class BufferizeTensors : public ModulePass<BufferizeTensors, kBufferizeTensors> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BufferizeTensors)

  void getDependentDialects(DialectRegistry& registry) const override {
    ModulePass::getDependentDialects(registry);
    registry.insert<bufferization::BufferizationDialect, cf::ControlFlowDialect,
                    linalg::LinalgDialect, tensor::TensorDialect>();
    arith::registerBufferizableOpInterfaceExternalModels(registry);
    bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(registry);
    cf::registerBufferizableOpInterfaceExternalModels(registry);
    linalg::registerBufferizableOpInterfaceExternalModels(registry);
    scf::registerBufferizableOpInterfaceExternalModels(registry);
    tensor::registerBufferizableOpInterfaceExternalModels(registry);
    vector::registerBufferizableOpInterfaceExternalModels(registry);
    linalg::registerSubsetOpInterfaceExternalModels(registry);
    vector::registerSubsetOpInterfaceExternalModels(registry);
  }

  static LogicalResult transform(ModuleOp module) {
    inlineCalls(module);
    // torch-mlir declares a seed for random numbers, whether anything uses it or not.
    for (Operation& op : llvm::make_early_inc_range(*module.getBody())) {
      auto function = dyn_cast<func::FuncOp>(op);
      const bool helper =
          function && !function.isPublic() && hasTensors(function.getFunctionType());
      if ((helper || isa<ml_program::GlobalOp>(op)) &&
          SymbolTable::symbolKnownUseEmpty(&op, module))
        op.erase();
    }
    SmallVector<func::FuncOp> functions;
    module.walk([&](func::FuncOp function) {
      if (hasTensors(function.getFunctionType())) functions.push_back(function);
    });
    for (func::FuncOp function : functions) {
      if (failed(checkSignature(function))) return failure();
      normalizeSignature(function);
      for (const BlockArgument argument : function.getArguments()) {
        if (!isa<TensorType>(argument.getType())) continue;
        function.setArgAttr(argument.getArgNumber(),
                            bufferization::BufferizationDialect::kWritableAttrName,
                            BoolAttr::get(module.getContext(), false));
        function.removeArgAttr(argument.getArgNumber(),
                               bufferization::BufferizationDialect::kBufferLayoutAttrName);
      }
    }

    if (failed(simplifyTensors(module, functions))) return failure();

    bufferization::OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.allowReturnAllocsFromLoops = true;
    options.setFunctionBoundaryTypeConversion(bufferization::LayoutMapOption::IdentityLayoutMap);
    bufferization::BufferizationState state;
    if (failed(bufferization::runOneShotModuleBufferize(module, options, state))) return failure();
    module.walk(simplifyBuffers);
    llvm::for_each(functions, returnThroughArguments);
    return success();
  }
};

}  // namespace

void registerTensorDialects(DialectRegistry& registry) {
  registry.insert<bufferization::BufferizationDialect, linalg::LinalgDialect,
                  ml_program::MLProgramDialect, tensor::TensorDialect>();
  // These dialects' own patterns rely on them.
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  tensor::registerValueBoundsOpInterfaceExternalModels(registry);
  linalg::registerValueBoundsOpInterfaceExternalModels(registry);
  affine::registerValueBoundsOpInterfaceExternalModels(registry);
  arith::registerValueBoundsOpInterfaceExternalModels(registry);
  memref::registerValueBoundsOpInterfaceExternalModels(registry);
  scf::registerValueBoundsOpInterfaceExternalModels(registry);
}

bool usesTensors(ModuleOp module) {
  const WalkResult search = module.walk([](Operation* op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return WalkResult(failure(llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
                              isa<linalg::SoftmaxOp, ml_program::GlobalOp>(op) ||
                              (function && hasTensors(function.getFunctionType()))));
  });
  return search.wasInterrupted();
}

const OwnPass kBufferizeTensors = {
    .name = "bufferize-tensors",
    .summary = "turn a function on tensors into one on buffers",
    .documentation = R"(
Applies to a module with tensors. Private functions are inlined. In a public one, each tensor
argument becomes a buffer that is only read, and each result becomes one more buffer after the
arguments. All of them are contiguous and in row-major order, and a result's must overlap no other.

The buffers in between are chosen by MLIR's one-shot bufferization. Before it, arithmetic on whole
tensors, linalg.softmax, linalg.pack, linalg.unpack, tensor.reshape, tensor.pad and tensor.concat
become simpler operations, and sizes that are kept in small tensors become numbers. A short loop
that makes new tensors is unrolled, and a condition whose branches cannot fault becomes a select.
Where a result has a dynamic size, the function gets an assertion that its buffer has that size.

It is an error if such a function returns anything but tensors and numbers, or if a tensor has no
rank or has an encoding.

before
  func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
    %y = arith.addf %x, %x : tensor<?xf32>
    return %y : tensor<?xf32>
  }
after
  func.func @double(%arg0: memref<?xf32>, %arg1: memref<?xf32>)
    cf.assert ... "result 0 has another size in dimension 0 than its buffer"
    linalg.generic ... outs(%arg1 : memref<?xf32>)

unchanged: a function on buffers.
  func.func @fill(%x: f32, %out: memref<64xf32>) {
    linalg.fill ins(%x : f32) outs(%out : memref<64xf32>)
    return
  }
)",
    .create = BufferizeTensors::create,
};

}  // namespace passmill::compiler::portable
