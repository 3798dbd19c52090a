// The guesses here choose only how many parts there are, and which kernels go together. They must
// be quick, since each edit pays for them, so they follow the shapes that front ends write.
#include "compiler/split/code.h"

#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

namespace passmill::compiler {
namespace {

using namespace llvm;
using namespace PatternMatch;
using partition::Code;

// Whether the optimizer will probably leave nothing of it.
bool isFree(const Instruction& instruction) {
  const auto* address = dyn_cast<GetElementPtrInst>(&instruction);
  return isa<LifetimeIntrinsic>(instruction) ||
         (address != nullptr && address->hasAllConstantIndices());
}

// Whether it loads or stores, other than a local variable. The inliner counts these.
bool accessesMemory(const Instruction& instruction) {
  const Value* address = getLoadStorePointerOperand(&instruction);
  return address != nullptr && !isa<AllocaInst>(getUnderlyingObject(address));
}

partition::Tally::Operation operationOf(const Instruction& instruction) {
  const auto* branch = dyn_cast<BranchInst>(&instruction);
  return {.opcode = instruction.getOpcodeName(),
          .wide = instruction.getType()->isIntegerTy(64),
          .constant = branch != nullptr
                          ? branch->isUnconditional()
                          : instruction.isIntDivRem() && isa<Constant>(instruction.getOperand(1))};
}

// The positive constant of the block's last such instruction, or 0.
uint64_t lastConstant(const BasicBlock& block, unsigned opcode) {
  for (const Instruction& instruction : reverse(block)) {
    if (instruction.getOpcode() != opcode) continue;
    const auto* constant = dyn_cast<ConstantInt>(instruction.getOperand(1));
    return constant != nullptr && !constant->isNegative() ? constant->getLimitedValue() : 0;
  }
  return 0;
}

uint64_t copiesOf(const Loop& loop, uint64_t outer) {
  const BasicBlock* latch = loop.getLoopLatch();
  if (latch == nullptr || getBooleanLoopAttribute(&loop, "llvm.loop.unroll.disable")) return outer;
  const BasicBlock* test = loop.isLoopExiting(latch) ? latch : loop.getHeader();
  const bool asked = getBooleanLoopAttribute(&loop, "llvm.loop.unroll.enable") ||
                     getBooleanLoopAttribute(&loop, "llvm.loop.unroll.full");
  return partition::unrolledCopies(outer, lastConstant(*test, Instruction::ICmp),
                                   lastConstant(*latch, Instruction::Add), asked);
}

// The successor that __builtin_expect calls unlikely, or null.
const BasicBlock* unlikelySuccessor(const BasicBlock& block) {
  const auto* branch = dyn_cast<BranchInst>(block.getTerminator());
  if (branch == nullptr || branch->isUnconditional()) return nullptr;
  const APInt* expected = nullptr;
  const APInt* compared = nullptr;
  CmpPredicate predicate;
  const auto expectation = m_Intrinsic<Intrinsic::expect>(m_Value(), m_APInt(expected));
  if (match(branch->getCondition(), expectation))
    return branch->getSuccessor(expected->isOne() ? 1 : 0);
  if (!match(branch->getCondition(), m_ICmp(predicate, expectation, m_APInt(compared))))
    return nullptr;
  return branch->getSuccessor(ICmpInst::compare(*expected, *compared, predicate) ? 1 : 0);
}

// The successor that a constant condition rules out, or null.
const BasicBlock* deadSuccessor(const BasicBlock& block) {
  const auto* branch = dyn_cast<BranchInst>(block.getTerminator());
  if (branch == nullptr || branch->isUnconditional()) return nullptr;
  const auto* condition = dyn_cast<ConstantInt>(branch->getCondition());
  return condition != nullptr ? branch->getSuccessor(condition->isOne() ? 1 : 0) : nullptr;
}

bool isDoomed(const BasicBlock& block) {
  return isa<UnreachableInst>(block.getTerminator()) || any_of(block, [](const Instruction& each) {
           const auto* call = dyn_cast<CallBase>(&each);
           return call != nullptr && call->doesNotReturn();
         });
}

class CodeReader {
 public:
  CodeReader(bool optimizes, function_ref<partition::Id(const Function&)> id_of)
      : optimizes_(optimizes), id_of_(id_of) {}

  Code read(const Function& function) && {
    code_.live = true;
    code_.closed = function.hasLocalLinkage();
    code_.cold = function.hasFnAttribute(Attribute::Cold) || function.hasOptSize();
    if (function.hasFnAttribute(Attribute::AlwaysInline)) {
      code_.inlining = Code::Inlining::kAlways;
    } else if (!optimizes_ || function.hasFnAttribute(Attribute::NoInline) ||
               function.isInterposable() || function.hasMinSize()) {
      code_.inlining = Code::Inlining::kNever;
    }
    code_.instructions = function.getInstructionCount();
    if (function.size() == 1) {
      add(function.front(), 1, /*unlikely=*/false);
    } else {
      addBlocks(const_cast<Function&>(function));
    }
    return std::move(code_);
  }

 private:
  void addBlocks(Function& function) {
    DominatorTree dominators(function);
    const LoopInfo loops(dominators);
    DenseMap<const Loop*, uint64_t> copies = {{nullptr, 1}};
    for (const Loop* loop : loops.getLoopsInPreorder()) {
      const uint64_t outer = copies.lookup(loop->getParentLoop());
      copies[loop] = optimizes_ ? copiesOf(*loop, outer) : outer;
    }
    const BranchProbabilityInfo probabilities(function, loops, nullptr, &dominators);
    const BlockFrequencyInfo frequencies(function, probabilities, loops);
    // The inliner takes a call for cold below 2% of the function's own frequency.
    const BlockFrequency seldom = frequencies.getEntryFreq() * BranchProbability(4, 100);
    // Each with whether the source calls it unlikely.
    SmallVector<std::pair<const DomTreeNode*, bool>> pending = {{dominators.getRootNode(), false}};
    while (!pending.empty()) {
      const auto [node, unlikely] = pending.pop_back_val();
      const BasicBlock& block = *node->getBlock();
      add(block, copies.lookup(loops.getLoopFor(&block)),
          unlikely || frequencies.getBlockFreq(&block) < seldom);
      const BasicBlock* const rare = unlikelySuccessor(block);
      const BasicBlock* const dead = deadSuccessor(block);
      for (const DomTreeNode* child : node->children()) {
        const BasicBlock* const next = child->getBlock();
        const bool only_way = next->getSinglePredecessor() == &block;
        if (!only_way || next != dead)
          pending.emplace_back(child, unlikely || (only_way && next == rare));
      }
    }
  }

  void add(const BasicBlock& block, uint64_t copies, bool unlikely) {
    const bool doomed = isDoomed(block);
    partition::Tally tally;
    for (const Instruction& instruction : block) {
      if (isFree(instruction)) continue;
      tally.optimized += accessesMemory(instruction) ? 1 : 0;
      const auto* call = dyn_cast<CallBase>(&instruction);
      const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
      if (callee == nullptr || callee->isIntrinsic()) {
        tally.add(operationOf(instruction));
      } else {
        code_.calls.push_back(
            {.callee = id_of_(*callee),
             .copies = copies,
             .doomed = doomed,
             .unlikely = unlikely,
             .constant = !call->arg_empty() && all_of(call->args(), IsaPred<ConstantData>)});
      }
    }
    code_.own.add(tally, copies);
  }

  bool optimizes_;
  function_ref<partition::Id(const Function&)> id_of_;
  Code code_;
};

}  // namespace

Code readCode(const Function& function, bool optimizes,
              function_ref<partition::Id(const Function&)> id_of) {
  return CodeReader(optimizes && !function.hasOptNone(), id_of).read(function);
}

}  // namespace passmill::compiler
