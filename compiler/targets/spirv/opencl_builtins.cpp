#include "compiler/targets/spirv/opencl_builtins.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler::khronos {
namespace {

using namespace llvm;

// "any" of "_Z3anyDv4_i". Empty for a name of another form.
StringRef plainName(StringRef mangled) {
  size_t length = 0;
  if (!mangled.consume_front("_Z") || mangled.consumeInteger(10, length)) return {};
  return mangled.take_front(length);
}

Value* callInstead(IRBuilderBase& builder, CallInst& call, StringRef name,
                   ArrayRef<Value*> arguments) {
  const auto types = map_to_vector(arguments, [](const Value* value) { return value->getType(); });
  const FunctionCallee callee =
      call.getModule()->getOrInsertFunction(name, FunctionType::get(call.getType(), types, false));
  CallInst* made = builder.CreateCall(callee, arguments);
  made->setCallingConv(call.getCallingConv());
  return made;
}

// Of its elements, for a vector. LLVM's types do not say, and the mangled name does.
bool isLastParameterSigned(const CallInst& call) {
  return StringRef("acsil").contains(call.getCalledFunction()->getName().back());
}

// The nearest value that the integer type `to` has.
Value* clampFor(IRBuilderBase& builder, Value* value, bool from_signed, Type* to, bool to_signed) {
  Type* from = value->getType();
  const unsigned width = from->getScalarSizeInBits();
  const unsigned magnitude = to->getScalarSizeInBits() - (to_signed ? 1 : 0);
  const auto limit = [&](CmpInst::Predicate beyond, const APInt& bound) {
    Constant* constant = ConstantInt::get(from, bound);
    value = builder.CreateSelect(builder.CreateICmp(beyond, value, constant), constant, value);
  };
  if (from_signed && !to_signed) limit(CmpInst::ICMP_SLT, APInt::getZero(width));
  if (magnitude < width - (from_signed ? 1 : 0)) {
    const APInt largest = APInt::getLowBitsSet(width, magnitude);
    limit(from_signed ? CmpInst::ICMP_SGT : CmpInst::ICMP_UGT, largest);
    if (from_signed && to_signed) limit(CmpInst::ICMP_SLT, ~largest);
  }
  return value;
}

// `name` is the rest of convert_uchar4_sat or the like. Between integers, the back end extends and
// saturates without regard to the operand's sign. It has no conversion to double.
Value* convert(IRBuilderBase& builder, CallInst& call, StringRef name) {
  if (call.arg_size() != 1) return nullptr;
  Value* value = call.getArgOperand(0);
  Type* from = value->getType();
  Type* to = call.getType();
  const auto isNumeric = [](Type* type) {
    return type->isIntOrIntVectorTy() || type->isFPOrFPVectorTy();
  };
  if (!isNumeric(from) || !isNumeric(to) || from->getWithNewType(to->getScalarType()) != to)
    return nullptr;
  const bool from_signed = isLastParameterSigned(call);
  if (to->isFPOrFPVectorTy()) {
    const bool exact = from == to || from->getScalarSizeInBits() < to->getScalarSizeInBits();
    if (!exact && name.contains("_rt") && !name.ends_with("_rte")) return nullptr;
    if (from->isFPOrFPVectorTy()) return builder.CreateFPCast(value, to);
    return from_signed ? builder.CreateSIToFP(value, to) : builder.CreateUIToFP(value, to);
  }
  if (from->isFPOrFPVectorTy()) return nullptr;
  if (name.contains("_sat"))
    value = clampFor(builder, value, from_signed, to, !name.starts_with("u"));
  return builder.CreateIntCast(value, to, from_signed);
}

// SPIR-V's ldexp wants an exponent for each element.
Value* scaleByOneExponent(IRBuilderBase& builder, CallInst& call) {
  const auto* vector = dyn_cast<FixedVectorType>(call.getType());
  if (vector == nullptr || call.arg_size() != 2 || !call.getArgOperand(1)->getType()->isIntegerTy())
    return nullptr;
  const unsigned length = vector->getNumElements();
  const std::string name =
      (call.getCalledFunction()->getName().drop_back() + "Dv" + Twine(length) + "_i").str();
  return callInstead(
      builder, call, name,
      {call.getArgOperand(0), builder.CreateVectorSplat(length, call.getArgOperand(1))});
}

// These ask about the sign bits, and the back end passes the integers for booleans.
Value* anyOrAll(IRBuilderBase& builder, CallInst& call, bool all) {
  if (call.arg_size() != 1 || !call.getType()->isIntegerTy()) return nullptr;
  Value* operand = call.getArgOperand(0);
  if (!operand->getType()->isIntOrIntVectorTy()) return nullptr;
  Value* bits = operand;
  if (const auto* vector = dyn_cast<FixedVectorType>(operand->getType())) {
    bits = builder.CreateExtractElement(operand, uint64_t{0});
    for (uint64_t i = 1; i < vector->getNumElements(); ++i) {
      bits = builder.CreateBinOp(all ? Instruction::And : Instruction::Or, bits,
                                 builder.CreateExtractElement(operand, i));
    }
  }
  return builder.CreateZExt(builder.CreateIsNeg(bits), call.getType());
}

// The atomics of OpenCL 1, which order nothing else.
Value* atomicUpdate(IRBuilderBase& builder, CallInst& call, StringRef name) {
  using enum AtomicRMWInst::BinOp;
  const bool is_signed = isLastParameterSigned(call);
  const auto operation = StringSwitch<AtomicRMWInst::BinOp>(name)
                             .Case("inc", Add)
                             .Case("dec", Sub)
                             .Case("xchg", Xchg)
                             .Case("min", is_signed ? Min : UMin)
                             .Case("max", is_signed ? Max : UMax)
                             .Default(BAD_BINOP);
  const bool by_one = operation == Add || operation == Sub;
  Type* type = call.getType();
  const bool suits =
      type->isIntegerTy(32) || type->isIntegerTy(64) || (operation == Xchg && type->isFloatTy());
  if (operation == BAD_BINOP || call.arg_size() != (by_one ? 1 : 2) || !suits ||
      !call.getArgOperand(0)->getType()->isPointerTy() ||
      (!by_one && call.getArgOperand(1)->getType() != type)) {
    return nullptr;
  }
  return builder.CreateAtomicRMW(
      operation, call.getArgOperand(0), by_one ? ConstantInt::get(type, 1) : call.getArgOperand(1),
      MaybeAlign(), AtomicOrdering::Monotonic, call.getContext().getOrInsertSyncScopeID("device"));
}

// OpenCL 2 defines the old fences by its own, whose flags the back end needs as a constant.
Value* fence(IRBuilderBase& builder, CallInst& call, StringRef name) {
  constexpr uint32_t kWorkGroupScope = 1;
  // The numbers of memory_order_acquire, memory_order_release and memory_order_acq_rel.
  const uint32_t order = StringSwitch<uint32_t>(name)
                             .Case("read_mem_fence", 2)
                             .Case("write_mem_fence", 3)
                             .Case("mem_fence", 4)
                             .Default(0);
  if (order == 0 || call.arg_size() != 1 || !call.getType()->isVoidTy()) return nullptr;
  const auto* flags = dyn_cast<ConstantInt>(call.getArgOperand(0));
  if (flags == nullptr) return nullptr;
  return callInstead(builder, call, "_Z22atomic_work_item_fencej12memory_order12memory_scope",
                     {builder.getInt32(flags->getLimitedValue(UINT32_MAX)), builder.getInt32(order),
                      builder.getInt32(kWorkGroupScope)});
}

// Null for a call that stays.
Value* replacementOf(CallInst& call, StringRef name) {
  IRBuilder<> builder(&call);
  if (name == "any" || name == "all") return anyOrAll(builder, call, name == "all");
  if (name == "ldexp") return scaleByOneExponent(builder, call);
  if (name.consume_front("convert_")) return convert(builder, call, name);
  if (name.consume_front("atomic_") || name.consume_front("atom_"))
    return atomicUpdate(builder, call, name);
  return fence(builder, call, name);
}

}  // namespace

void lowerOpenClBuiltins(Module& module) {
  for (Function& function : make_early_inc_range(module)) {
    const StringRef name = plainName(function.getName());
    if (name.empty() || !function.isDeclaration()) continue;
    for (Use& use : make_early_inc_range(function.uses())) {
      auto* call = dyn_cast<CallInst>(use.getUser());
      if (call == nullptr || call->getCalledFunction() != &function) continue;
      if (Value* replacement = replacementOf(*call, name)) {
        call->replaceAllUsesWith(replacement);
        call->eraseFromParent();
      }
    }
    if (function.use_empty()) function.eraseFromParent();
  }
}

}  // namespace passmill::compiler::khronos
