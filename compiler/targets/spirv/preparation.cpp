#include "compiler/targets/spirv/preparation.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsSPIRV.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Endian.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include <spirv/unified1/spirv.hpp>

namespace passmill::compiler::khronos {
namespace {

using namespace llvm;

constexpr size_t kHeaderBytes = 20;

// The back end drops NoContraction. It keeps this decoration, and has no use for it.
constexpr spv::Decoration kStandIn = spv::DecorationRelaxedPrecision;

// Replaces the last word of each instruction of this opcode and length, where it is `old`.
std::string withLastWord(StringRef module, spv::Op opcode, uint32_t words, uint32_t old,
                         uint32_t replacement) {
  using support::endian::read32le;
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

// The back end writes a zero as OpConstantNull, which may not number the member of a struct.
std::string withPlainZeros(StringRef module) {
  using support::endian::read32le;
  constexpr size_t kBytes = 4;
  std::string edited = module.take_front(kHeaderBytes).str();
  uint32_t int32 = 0;
  for (StringRef rest = module.substr(kHeaderBytes); rest.size() >= kBytes;) {
    const uint32_t first = read32le(rest.data());
    std::string instruction =
        rest.take_front(kBytes * std::max(1U, first >> spv::WordCountShift)).str();
    rest = rest.drop_front(instruction.size());
    const auto word = [&](size_t index) { return read32le(&instruction[kBytes * index]); };
    if (first == ((4U << spv::WordCountShift) | spv::OpTypeInt) && word(2) == 32) int32 = word(1);
    if (first == ((3U << spv::WordCountShift) | spv::OpConstantNull) && word(1) == int32) {
      support::endian::write32le(instruction.data(), (4U << spv::WordCountShift) | spv::OpConstant);
      instruction.append(kBytes, '\0');
    }
    edited += instruction;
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

// Calls `visit` with the indices of each scalar or vector in a struct or an array.
void forEachMember(Type* type, SmallVectorImpl<unsigned>& path, function_ref<void(Type*)> visit) {
  if (!type->isAggregateType()) {
    visit(type);
    return;
  }
  const uint64_t count =
      type->isStructTy() ? type->getStructNumElements() : type->getArrayNumElements();
  for (unsigned i = 0; i < count; ++i) {
    path.push_back(i);
    forEachMember(ExtractValueInst::getIndexedType(type, i), path, visit);
    path.pop_back();
  }
}

// The back end crashes on a select, a freeze or a phi of a whole struct or array.
void repeatForMembers(Instruction& whole) {
  auto* phi = dyn_cast<PHINode>(&whole);
  IRBuilder<> after(phi != nullptr ? &*whole.getParent()->getFirstInsertionPt() : &whole);
  Value* result = PoisonValue::get(whole.getType());
  SmallVector<unsigned> path;
  forEachMember(whole.getType(), path, [&](Type* type) {
    Instruction* part = whole.clone();
    part->mutateType(type);
    for (Use& operand : part->operands()) {
      if (!operand->getType()->isAggregateType()) continue;
      BasicBlock* from = phi != nullptr ? phi->getIncomingBlock(operand.getOperandNo()) : nullptr;
      Value* member = IRBuilder<>(from != nullptr ? from->getTerminator() : &whole)
                          .CreateExtractValue(operand, path);
      // The entries of one predecessor must stay the same value.
      from != nullptr ? cast<PHINode>(part)->setIncomingValueForBlock(from, member)
                      : operand.set(member);
    }
    part->insertBefore(whole.getIterator());
    result = after.CreateInsertValue(result, part, path);
  });
  whole.replaceAllUsesWith(result);
  whole.eraseFromParent();
}

void dissolveAggregates(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    if (isa<SelectInst, FreezeInst, PHINode>(instruction) &&
        instruction.getType()->isAggregateType())
      repeatForMembers(instruction);
  }
  // It also crashes on an aggregate that is put into another, and most are only taken apart again.
  SmallVector<WeakTrackingVH> replaced;
  for (Instruction& instruction : instructions(function)) {
    auto* member = dyn_cast<ExtractValueInst>(&instruction);
    if (member == nullptr || member->getType()->isAggregateType()) continue;
    if (Value* inserted = FindInsertedValue(member->getAggregateOperand(), member->getIndices())) {
      member->replaceAllUsesWith(inserted);
      replaced.emplace_back(member);
    }
  }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
}

bool lacksInstruction(const AtomicRMWInst& update) {
  using enum AtomicRMWInst::BinOp;
  return is_contained({Nand, UIncWrap, UDecWrap, USubCond, USubSat, FMaximum, FMinimum},
                      update.getOperation());
}

void retryUntilSwapped(AtomicRMWInst& update) {
  BasicBlock* before = update.getParent();
  BasicBlock* loop = before->splitBasicBlock(&update);
  BasicBlock* after = loop->splitBasicBlock(&update);
  loop->getTerminator()->eraseFromParent();
  IRBuilder<> builder(loop);
  builder.SetCurrentDebugLocation(update.getDebugLoc());
  Type* bits = builder.getIntNTy(update.getDataLayout().getTypeSizeInBits(update.getType()));
  PHINode* expected = builder.CreatePHI(bits, 2);
  Value* old = builder.CreateBitCast(expected, update.getType());
  Value* wanted = buildAtomicRMWValue(update.getOperation(), builder, old, update.getValOperand());
  Value* swap = builder.CreateAtomicCmpXchg(
      update.getPointerOperand(), expected, builder.CreateBitCast(wanted, bits), update.getAlign(),
      update.getOrdering(), AtomicOrdering::Monotonic, update.getSyncScopeID());
  Value* found = builder.CreateExtractValue(swap, 0);
  builder.CreateCondBr(builder.CreateICmpEQ(found, expected), after, loop);
  // A wrong first guess reads the value, atomically.
  expected->addIncoming(Constant::getNullValue(bits), before);
  expected->addIncoming(found, loop);
  update.replaceAllUsesWith(old);
  update.eraseFromParent();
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

void lowerMissingIntrinsics(Module& module) {
  for (Function& function : make_early_inc_range(module)) {
    const Intrinsic::ID id = function.getIntrinsicID();
    if (!is_contained({Intrinsic::get_rounding, Intrinsic::prefetch, Intrinsic::ptrmask}, id))
      continue;
    for (User* user : make_early_inc_range(function.users())) {
      auto* call = cast<CallBase>(user);
      IRBuilder<> builder(call);
      if (id == Intrinsic::get_rounding) {
        call->replaceAllUsesWith(
            builder.getInt32(static_cast<uint32_t>(RoundingMode::NearestTiesToEven)));
      } else if (id == Intrinsic::ptrmask) {
        Value* pointer = call->getArgOperand(0);
        Value* mask = call->getArgOperand(1);
        Value* address = builder.CreatePtrToInt(pointer, mask->getType());
        call->replaceAllUsesWith(builder.CreatePtrAdd(
            pointer, builder.CreateSub(builder.CreateAnd(address, mask), address)));
      }
      call->eraseFromParent();
    }
    function.eraseFromParent();
  }
}

void expandMissingAtomics(Module& module) {
  SmallVector<AtomicRMWInst*> missing;
  for (Function& function : module) {
    for (Instruction& instruction : instructions(function)) {
      auto* update = dyn_cast<AtomicRMWInst>(&instruction);
      if (update != nullptr && lacksInstruction(*update)) missing.push_back(update);
    }
  }
  for (AtomicRMWInst* update : missing) retryUntilSwapped(*update);
}

void prepareForOpenCl(Module& module) {
  for_each(module, dissolveAggregates);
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
  std::string finished = withPlainZeros(binary);
  const size_t name = finished.find(kPrintfExtension);
  if (name == StringRef::npos) return finished;
  const uint32_t first = support::endian::read32le(&finished[name - 4]);
  if ((first & spv::OpCodeMask) == spv::OpExtension)
    finished.erase(name - 4, size_t{4} * (first >> spv::WordCountShift));
  return finished;
}

std::string finishForVulkan(StringRef binary) {
  return withLastWord(binary, spv::OpDecorate, 3, kStandIn, spv::DecorationNoContraction);
}

bool hasWideAtomics(StringRef binary) {
  return binary != withLastWord(binary, spv::OpCapability, 2, spv::CapabilityInt64Atomics, 0);
}

std::string withoutHalfArithmetic(StringRef binary) {
  return withLastWord(binary, spv::OpCapability, 2, spv::CapabilityFloat16,
                      spv::CapabilityFloat16Buffer);
}

}  // namespace passmill::compiler::khronos
