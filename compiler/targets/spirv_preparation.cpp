#include "compiler/targets/spirv_preparation.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsSPIRV.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Endian.h>

#include <spirv/unified1/spirv.hpp>

namespace passmill::compiler {
namespace {

using namespace llvm;

// The back end drops NoContraction. It keeps this decoration, and has no use for it.
constexpr spv::Decoration kStandIn = spv::DecorationRelaxedPrecision;

// Replaces the last word of each instruction of this opcode and length, where it is `old`.
std::string withLastWord(StringRef module, spv::Op opcode, uint32_t words, uint32_t old,
                         uint32_t replacement) {
  using support::endian::read32le;
  constexpr size_t kHeaderBytes = 20;
  std::string edited = module.str();
  for (size_t at = kHeaderBytes; at + (size_t{4} * words) <= edited.size();) {
    const uint32_t first = read32le(&edited[at]);
    char* last = &edited[at + (size_t{4} * (words - 1))];
    if (first == ((words << spv::WordCountShift) | opcode) && read32le(last) == old)
      support::endian::write32le(last, replacement);
    at += size_t{4} * std::max(1U, first >> spv::WordCountShift);
  }
  return edited;
}

// The back end types a pointer by what it was made from. A string is an array, and printf takes a
// pointer to a character.
void pointAtFirstCharacters(CallBase& call) {
  for (Use& argument : call.args()) {
    if (!argument->getType()->isPointerTy() || !isa<Constant, SelectInst, PHINode>(argument))
      continue;
    IRBuilder<> builder(&call);
    LLVMContext& context = call.getContext();
    Value* character =
        MetadataAsValue::get(context, ValueAsMetadata::get(PoisonValue::get(builder.getInt8Ty())));
    Type* pointer = argument->getType();
    argument.set(builder.CreateIntrinsic(
        Intrinsic::spv_ptrcast, {pointer, pointer},
        {argument, character, builder.getInt32(pointer->getPointerAddressSpace())}));
  }
}

// OpOrdered and OpUnordered are OpenCL's.
void compareWithThemselves(FCmpInst& comparison) {
  IRBuilder<> builder(&comparison);
  const auto isNumber = [&](Value* x) { return builder.CreateFCmpOEQ(x, x); };
  Value* first = isNumber(comparison.getOperand(0));
  Value* ordered = builder.CreateAnd(first, isNumber(comparison.getOperand(1)));
  comparison.replaceAllUsesWith(
      comparison.getPredicate() == CmpInst::FCMP_ORD ? ordered : builder.CreateNot(ordered));
  comparison.eraseFromParent();
}

// Null unless this points at an element of a buffer.
Type* bufferElementAt(const Value* pointer) {
  const auto* call = dyn_cast<IntrinsicInst>(pointer);
  if (call == nullptr || call->getIntrinsicID() != Intrinsic::spv_resource_getpointer)
    return nullptr;
  const auto* buffer = dyn_cast<TargetExtType>(call->getArgOperand(0)->getType());
  if (buffer == nullptr || buffer->getName() != "spirv.VulkanBuffer") return nullptr;
  const auto* elements = dyn_cast<ArrayType>(buffer->getTypeParameter(0));
  return elements != nullptr ? elements->getElementType() : nullptr;
}

// The optimizer folds a bit cast into a load or a store, and Vulkan cannot cast a pointer.
void accessAsDeclared(Instruction& access) {
  Type* declared = bufferElementAt(getLoadStorePointerOperand(&access));
  Type* accessed = getLoadStoreType(&access);
  if (declared == nullptr || declared == accessed || !CastInst::isBitCastable(declared, accessed))
    return;
  IRBuilder<> builder(&access);
  if (isa<StoreInst>(access)) {
    access.setOperand(0, builder.CreateBitCast(access.getOperand(0), declared));
    return;
  }
  Instruction* load = builder.Insert(access.clone());
  load->mutateType(declared);
  load->dropUnknownNonDebugMetadata();
  access.replaceAllUsesWith(builder.CreateBitCast(load, accessed));
  access.eraseFromParent();
}

// A driver may fuse and reorder all arithmetic that does not forbid it.
void forbidReordering(Instruction& arithmetic) {
  LLVMContext& context = arithmetic.getContext();
  Metadata* decoration =
      ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(context), kStandIn));
  arithmetic.setMetadata("spirv.Decorations",
                         MDNode::get(context, MDNode::get(context, decoration)));
}

}  // namespace

bool isPrintf(const Function& function) {
  return function.getName() == "printf" || function.getName().contains("__spirv_ocl_printf");
}

void prepareForOpenCl(Module& module) {
  for (Function& function : make_filter_range(module, isPrintf)) {
    for (User* user : function.users()) {
      if (auto* call = dyn_cast<CallBase>(user)) pointAtFirstCharacters(*call);
    }
  }
}

void prepareForVulkan(Module& module) {
  for (Function& function : module) {
    for (Instruction& instruction : make_early_inc_range(instructions(function))) {
      if (auto* comparison = dyn_cast<FCmpInst>(&instruction)) {
        if (is_contained({CmpInst::FCMP_ORD, CmpInst::FCMP_UNO}, comparison->getPredicate()))
          compareWithThemselves(*comparison);
      } else if (isa<LoadInst, StoreInst>(instruction)) {
        accessAsDeclared(instruction);
      } else if (isa<BinaryOperator>(instruction) && isa<FPMathOperator>(instruction) &&
                 !instruction.hasAllowContract() && !instruction.hasAllowReassoc()) {
        forbidReordering(instruction);
      }
    }
  }
}

std::string finishForOpenCl(StringRef binary) {
  std::string finished = binary.str();
  const size_t name = binary.find(kPrintfExtension);
  if (name == StringRef::npos) return finished;
  const uint32_t first = support::endian::read32le(&binary.data()[name - 4]);
  if ((first & spv::OpCodeMask) == spv::OpExtension)
    finished.erase(name - 4, size_t{4} * (first >> spv::WordCountShift));
  return finished;
}

std::string finishForVulkan(StringRef binary) {
  return withLastWord(binary, spv::OpDecorate, 3, kStandIn, spv::DecorationNoContraction);
}

std::string withoutHalfArithmetic(StringRef binary) {
  return withLastWord(binary, spv::OpCapability, 2, spv::CapabilityFloat16,
                      spv::CapabilityFloat16Buffer);
}

}  // namespace passmill::compiler
