// The guesses here choose only how many parts there are, and which kernels go together. They must
// be quick, since each edit pays for them, so they follow the shapes that front ends write.
#include "compiler/split/code.h"

#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/split/conditions.h"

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

// What the counter that `test` compares is given just before the loop, or null.
const Value* startOf(const Loop& loop, const BasicBlock& test) {
  const BasicBlock* before = loop.getLoopPredecessor();
  const Value* counter = nullptr;
  if (before == nullptr || !match(test.getTerminator(), m_Br(m_ICmp(m_Value(counter), m_Value()),
                                                             m_BasicBlock(), m_BasicBlock())))
    return nullptr;
  if (const auto* next = dyn_cast<BinaryOperator>(counter)) counter = next->getOperand(0);
  if (const auto* phi = dyn_cast<PHINode>(counter))
    return phi->getParent() == loop.getHeader() ? phi->getIncomingValueForBlock(before) : nullptr;
  const Value* variable = getLoadStorePointerOperand(counter);
  for (const Instruction& instruction : reverse(*before)) {
    const auto* store = dyn_cast<StoreInst>(&instruction);
    if (store != nullptr && store->getPointerOperand() == variable) return store->getValueOperand();
  }
  return nullptr;
}

Code::Loop describe(const Loop& loop, Conditions& conditions) {
  const BasicBlock* latch = loop.getLoopLatch();
  if (latch == nullptr || getBooleanLoopAttribute(&loop, "llvm.loop.unroll.disable")) return {};
  const BasicBlock& test = loop.isLoopExiting(latch) ? *latch : *loop.getHeader();
  const uint64_t bound = lastConstant(test, Instruction::ICmp);
  const uint64_t step = lastConstant(*latch, Instruction::Add);
  if (step == 0) return {};
  const Value* start = startOf(loop, test);
  const ConstantInt* first = start != nullptr ? conditions.constantOf(*start) : nullptr;
  const uint64_t skipped =
      first != nullptr && !first->isNegative() ? first->getLimitedValue(bound) : 0;
  return {.trips = (bound - skipped) / step,
          .asked = getBooleanLoopAttribute(&loop, "llvm.loop.unroll.enable") ||
                   getBooleanLoopAttribute(&loop, "llvm.loop.unroll.full"),
          .doubtful = first == nullptr};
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

// What chooses the block's successor, or null.
const Value* conditionOf(const BasicBlock& block) {
  if (const auto* choice = dyn_cast<SwitchInst>(block.getTerminator()))
    return choice->getCondition();
  const auto* branch = dyn_cast<BranchInst>(block.getTerminator());
  return branch != nullptr && branch->isConditional() ? branch->getCondition() : nullptr;
}

const BasicBlock* successorFor(const BasicBlock& block, const ConstantInt& condition) {
  if (const auto* choice = dyn_cast<SwitchInst>(block.getTerminator()))
    return choice->findCaseValue(&condition)->getCaseSuccessor();
  return block.getTerminator()->getSuccessor(condition.isOne() ? 0 : 1);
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
      add(function.front(), 0, {});
    } else {
      addBlocks(const_cast<Function&>(function));
    }
    return std::move(code_);
  }

 private:
  // What the conditions on the way to a block say of it.
  struct Way {
    bool unlikely = false;
    // The optimizer may decide one of them.
    bool doubtful = false;
  };

  void addBlocks(Function& function) {
    DominatorTree dominators(function);
    const LoopInfo loops(dominators);
    PostDominatorTree post_dominators(function);
    Conditions conditions(function);
    DenseMap<const Loop*, size_t> indices = {{nullptr, 0}};
    for (const Loop* loop : loops.getLoopsInPreorder()) {
      indices[loop] = code_.loops.size();
      code_.loops.push_back(optimizes_ ? describe(*loop, conditions) : Code::Loop());
      code_.loops.back().outer = indices.lookup(loop->getParentLoop());
    }
    const BranchProbabilityInfo probabilities(function, loops, nullptr, &dominators,
                                              &post_dominators);
    const BlockFrequencyInfo frequencies(function, probabilities, loops);
    // The inliner takes a call for cold below 2% of the function's own frequency.
    const BlockFrequency seldom = frequencies.getEntryFreq() * BranchProbability(4, 100);
    SmallVector<std::pair<const DomTreeNode*, Way>> pending = {{dominators.getRootNode(), {}}};
    while (!pending.empty()) {
      const auto [node, way] = pending.pop_back_val();
      const BasicBlock& block = *node->getBlock();
      const Loop* loop = loops.getLoopFor(&block);
      const size_t index = indices.lookup(loop);
      add(block, index,
          {.unlikely = way.unlikely || frequencies.getBlockFreq(&block) < seldom,
           .doubtful = way.doubtful});
      const BasicBlock* const rare = unlikelySuccessor(block);
      const Value* condition = conditionOf(block);
      const ConstantInt* known = condition != nullptr ? conditions.constantOf(*condition) : nullptr;
      const BasicBlock* const taken = known != nullptr ? successorFor(block, *known) : nullptr;
      const bool counts = loop != nullptr && loop->getHeader() == &block &&
                          code_.loops[index].trips > 0 && loop->isLoopExiting(&block);
      const bool undecided = condition != nullptr && !counts && !conditions.varies(*condition);
      for (const DomTreeNode* child : node->children()) {
        const BasicBlock* const next = child->getBlock();
        const bool only_way = next->getUniquePredecessor() == &block;
        if (only_way && taken != nullptr && next != taken) continue;
        const bool doubtful =
            undecided && next != taken && !post_dominators.dominates(next, &block);
        pending.emplace_back(child, Way{.unlikely = way.unlikely || (only_way && next == rare),
                                        .doubtful = way.doubtful || doubtful});
      }
    }
  }

  void add(const BasicBlock& block, size_t loop, Way way) {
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
             .loop = loop,
             .doubtful = way.doubtful,
             .doomed = doomed,
             .unlikely = way.unlikely,
             .constant = !call->arg_empty() && all_of(call->args(), IsaPred<ConstantData>)});
      }
    }
    code_.loops[loop].own.add(tally, 1);
    if (!way.doubtful) code_.loops[loop].sure.add(tally, 1);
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
