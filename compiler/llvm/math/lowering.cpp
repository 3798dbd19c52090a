#include "compiler/llvm/math/lowering.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

#include <deque>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/blame.h"
#include "compiler/llvm/math/expansions.h"
#include "compiler/llvm/math/library_calls.h"
#include "compiler/llvm/optimize.h"

namespace passmill::compiler {
namespace math {
namespace {

using namespace llvm;

SmallVector<Type*, 2> fieldsOf(Type* type) {
  return type->isStructTy() ? SmallVector<Type*, 2>(type->subtypes()) : SmallVector<Type*, 2>{type};
}

// The operation on other operands. `retype` gives the type of each of its results.
SmallVector<Value*, 2> repeat(IRBuilderBase& builder, const Operation& operation,
                              ArrayRef<Value*> operands, function_ref<Type*(Type*)> retype) {
  const SmallVector<Type*, 2> fields =
      map_to_vector<2>(fieldsOf(operation.instruction().getType()), retype);
  if (fields.size() == 2) {
    Value* pair = builder.CreateIntrinsic(StructType::get(builder.getContext(), fields),
                                          operation.intrinsic(), operands);
    return {builder.CreateExtractValue(pair, 0), builder.CreateExtractValue(pair, 1)};
  }
  if (operation.intrinsic() != Intrinsic::not_intrinsic)
    return {builder.CreateIntrinsic(fields[0], operation.intrinsic(), operands)};
  if (const auto* conversion = dyn_cast<CastInst>(&operation.instruction()))
    return {builder.CreateCast(conversion->getOpcode(), operands[0], fields[0])};
  return {builder.CreateNAryOp(operation.opcode(), operands)};
}

Value* join(IRBuilderBase& builder, ArrayRef<Value*> fields) {
  const Term first(builder, fields[0]);
  return fields.size() == 1 ? fields[0] : first.paired(first.with(fields[1])).value();
}

Value* byElement(IRBuilderBase& builder, const Operation& operation, unsigned count) {
  SmallVector<Value*, 2> results;
  for (Type* field : fieldsOf(operation.instruction().getType()))
    results.push_back(PoisonValue::get(field));
  for (unsigned i = 0; i < count; ++i) {
    SmallVector<Value*, 3> operands = operation.operands();
    for (Value*& operand : operands) {
      if (operand->getType()->isVectorTy()) operand = builder.CreateExtractElement(operand, i);
    }
    const auto elements =
        repeat(builder, operation, operands, [](Type* type) { return type->getScalarType(); });
    for (auto [result, element] : zip(results, elements))
      result = builder.CreateInsertElement(result, element, i);
  }
  return join(builder, results);
}

Value* throughFloat(IRBuilderBase& builder, const Operation& operation) {
  const auto widen = [&](Type* type) { return type->is16bitFPTy() ? builder.getFloatTy() : type; };
  SmallVector<Value*, 3> operands = operation.operands();
  for (Value*& operand : operands)
    operand = Term(builder, operand).to(widen(operand->getType())).value();
  SmallVector<Value*, 2> results = repeat(builder, operation, operands, widen);
  for (auto [result, type] : zip(results, fieldsOf(operation.instruction().getType())))
    result = Term(builder, result).to(type).value();
  return join(builder, results);
}

std::string describe(const Operation& operation) {
  const auto* call = dyn_cast<IntrinsicInst>(&operation.instruction());
  if (call != nullptr) return quoted(*call->getCalledFunction());
  std::string text;
  raw_string_ostream out(text);
  out << "'" << operation.instruction().getOpcodeName() << "' of ";
  if (isa<CastInst>(operation.instruction())) out << *operation.operand(0)->getType() << " to ";
  out << *(isa<CmpInst>(operation.instruction()) ? operation.operand(0) : &operation.instruction())
              ->getType();
  return text;
}

class Lowering {
 public:
  Lowering(Module& module, const Target& target) : module_(module), target_(target) {}

  // Lowers what `wanted` picks, and then what it picks of the operations that this made.
  Error run(function_ref<bool(const Operation&, Treatment)> wanted) {
    for (Function& function : module_) {
      for (Instruction& instruction : instructions(function)) {
        if (treatmentOf(Operation(instruction), target_) != Treatment::kLeave)
          pending_.push_back(&instruction);
      }
    }
    for (; !pending_.empty(); pending_.pop_front()) {
      const Operation operation(*pending_.front());
      const Treatment treatment = treatmentOf(operation, target_);
      if (treatment != Treatment::kLeave && wanted(operation, treatment))
        PASSMILL_TRY(lower(operation, treatment));
    }
    // Pairs of results dissolve here, and the half of one that nothing uses goes.
    for (BasicBlock* block : changed_) SimplifyInstructionsInBlock(block);
    for (Function* intrinsic : replaced_) {
      if (intrinsic->use_empty()) intrinsic->eraseFromParent();
    }
    return Error::success();
  }

  [[nodiscard]] bool needsLinking() const {
    return calls_library_ && target_.math->library.is_linked;
  }

 private:
  Error lower(const Operation& operation, Treatment treatment) {
    Instruction& instruction = operation.instruction();
    if (treatment == Treatment::kRefuse || instruction.getOperand(0)->getType()->isScalableTy()) {
      return compileError(cannotCompile(instruction, describe(operation), target_.name),
                          locationOf(instruction));
    }
    if (auto* call = dyn_cast<CallBase>(&instruction)) replaced_.insert(call->getCalledFunction());
    changed_.insert(instruction.getParent());
    instruction.replaceAllUsesWith(replacement(operation, treatment));
    instruction.eraseFromParent();
    return Error::success();
  }

  Value* replacement(const Operation& operation, Treatment treatment) {
    Instruction& instruction = operation.instruction();
    if (treatment == Treatment::kLibrary) {
      if (Constant* known = ConstantFoldInstruction(&instruction, module_.getDataLayout()))
        return known;
    }
    IRBuilder<ConstantFolder, IRBuilderCallbackInserter> builder(
        module_.getContext(), ConstantFolder(),
        IRBuilderCallbackInserter([&](Instruction* made) { pending_.push_back(made); }));
    builder.SetInsertPoint(&instruction);
    builder.setFastMathFlags(operation.flags());
    if (const auto* vector = dyn_cast<FixedVectorType>(fieldsOf(instruction.getType())[0]))
      return byElement(builder, operation, vector->getNumElements());
    if (treatment == Treatment::kThroughFloat ||
        (treatment == Treatment::kLibrary && operation.type()->is16bitFPTy())) {
      return throughFloat(builder, operation);
    }
    if (treatment == Treatment::kLibrary) {
      calls_library_ = true;
      return callLibrary(builder, operation, target_.math->library);
    }
    // The flags speak of the result, and not of the steps to it.
    builder.clearFastMathFlags();
    const Rules& rules = *target_.math;
    if (treatment == Treatment::kOwnExpansion)
      return rules.ownExpansion(builder, operation).value();
    return expand(builder, operation, rules).value();
  }

  Module& module_;
  const Target& target_;
  std::deque<Instruction*> pending_;
  SetVector<BasicBlock*> changed_;
  SetVector<Function*> replaced_;
  bool calls_library_ = false;
};

// It is a library's to compute, or is made of operations that may be, or would upset the optimizer.
bool cannotWait(const Operation& operation, Treatment treatment, const Rules& rules) {
  if (treatment != Treatment::kExpand) return treatment == Treatment::kLibrary;
  if (operation.intrinsic() == Intrinsic::pow) {
    return isSimplePower(operation) || rules.expands_pow_early;
  }
  return returnsTwoVectors(operation) || operation.intrinsic() == Intrinsic::sincos ||
         isa<ConstrainedFPIntrinsic>(operation.instruction());
}

}  // namespace
}  // namespace math

void callMathLibraries(llvm::Module& module, const Target& target, const JobContext& job) {
  job.watch.start(Stage::kLibraries, "call-math-libraries");
  // Clang may have linked the library already.
  keepNativeFunctionsApproximate(module, target);
  // What is left has its error later, unless the optimizer removes it.
  llvm::consumeError(math::Lowering(module, target)
                         .run([&](const math::Operation& operation, math::Treatment treatment) {
                           return math::cannotWait(operation, treatment, *target.math);
                         }));
}

void keepNativeFunctionsApproximate(llvm::Module& module, const Target& target) {
  const llvm::StringRef prefix = target.math->library.native_prefix;
  if (prefix.empty()) return;
  for (llvm::Function& function : module) {
    if (!function.getName().starts_with(prefix)) continue;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      const llvm::Intrinsic::ID id = math::Operation(instruction).intrinsic();
      if (id == llvm::Intrinsic::sin || id == llvm::Intrinsic::cos)
        instruction.setHasApproxFunc(true);
    }
  }
}

llvm::Error lowerMath(llvm::Module& module, CodeGenerator& generator, const Target& target,
                      const JobContext& job) {
  const auto all = [](const math::Operation&, math::Treatment) { return true; };
  const auto isOfMatrices = [](const llvm::Function& function) {
    return function.getName().starts_with("llvm.matrix.") && !function.use_empty();
  };
  if (llvm::any_of(module, isOfMatrices))
    PASSMILL_TRY(runPipeline(module, "lower-matrix-intrinsics<minimal>", generator.machine(), job));
  job.watch.start(Stage::kOptimize, "lower-math");
  if (target.math->prepare != nullptr) llvm::for_each(module, target.math->prepare);
  math::Lowering lowering(module, target);
  PASSMILL_TRY(lowering.run(all));
  if (!lowering.needsLinking()) return llvm::Error::success();

  job.watch.start(Stage::kLibraries, "device-libraries");
  PASSMILL_TRY(generator.linkLibraries());
  PASSMILL_TRY(runPipeline(module, target.ir->required_passes, generator.machine(), job));
  job.watch.start(Stage::kOptimize, "lower-math");
  return math::Lowering(module, target).run(all);
}

}  // namespace passmill::compiler
