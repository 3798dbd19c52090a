#include "partition/estimate.h"

#include <algorithm>

namespace passmill::partition {
namespace {

// On both targets the inliner takes any number of instructions for the last call of an internal
// function, few where a call is unlikely, and next to none on the way to a trap.
constexpr uint64_t kMaxColdSize = 100;
constexpr uint64_t kMaxDoomedSize = 5;
// It counts a call as this many.
constexpr uint64_t kCallSize = 6;
// Most of a function folds away if all its arguments are known, as for a thread's index in x.
constexpr uint64_t kFoldingFactor = 16;
// Unrolling stops at some size, and sums must not overflow.
constexpr uint64_t kMaxSize = 1'000'000;

// The optimizer simplifies each function before it inlines it. In microseconds: for the function,
// for each instruction as written, and for each after inlining and unrolling.
constexpr uint64_t kFunctionWork = 120;
constexpr uint64_t kWrittenWork = 6;
constexpr uint64_t kInlinedWork = 1;

// In a binary: a kernel's descriptor, metadata and symbols, a function's, and an instruction.
constexpr uint64_t kKernelBytes = 1200;
constexpr uint64_t kFunctionBytes = 400;
constexpr uint64_t kInstructionBytes = 8;

class Estimator {
 public:
  Estimator(Graph& graph, std::span<const Code> codes, const Prices& prices, uint64_t max_inlined)
      : graph_(graph),
        codes_(codes),
        prices_(prices),
        max_inlined_(max_inlined),
        sizes_(graph.size()),
        lowered_(graph.size()) {}

  Estimate run() && {
    classifyCalls();
    std::vector<Id> order = sortCalleesFirst();
    for (const Id id : order) estimate(id);
    return {.sizes = std::move(sizes_), .callees_first = std::move(order)};
  }

 private:
  void classifyCalls() {
    std::vector<bool> called(graph_.size());
    for (const Code& code : codes_) {
      if (!code.live) continue;
      for (const Code::Call& call : code.calls) {
        if (called[call.callee]) called_again_.add({&call.callee, 1});
        called[call.callee] = true;
        if (call.doomed) doomed_.add({&call.callee, 1});
        if (call.unlikely) unlikely_.add({&call.callee, 1});
      }
    }
    for (NodeSet* functions : {&called_again_, &doomed_, &unlikely_})
      extendThroughInlining(*functions);
  }

  // What holds for the calls of a function that must be inlined holds for the calls in it.
  void extendThroughInlining(NodeSet& functions) const {
    for (size_t next = 0; next < functions.ids().size(); ++next) {
      const Code& code = codes_[functions.ids()[next]];
      if (code.inlining != Code::Inlining::kAlways) continue;
      for (const Code::Call& call : code.calls) functions.add({&call.callee, 1});
    }
  }

  // Also finds the recursive ones. The stack is our own, since a chain of calls may be of any
  // length.
  std::vector<Id> sortCalleesFirst() {
    enum class State : uint8_t { kNew, kOpen, kDone };
    std::vector<State> states(graph_.size());
    std::vector<std::pair<Id, size_t>> stack;
    std::vector<Id> order;
    const auto visit = [&](Id id) {
      if (states[id] == State::kOpen) graph_[id].out_of_line = true;
      if (states[id] != State::kNew || !codes_[id].live) return;
      states[id] = State::kOpen;
      stack.emplace_back(id, 0);
    };
    for (Id root = 0; root < graph_.size(); ++root) {
      for (visit(root); !stack.empty();) {
        const Id id = stack.back().first;
        if (const size_t next = stack.back().second++; next < codes_[id].calls.size()) {
          visit(codes_[id].calls[next].callee);
        } else {
          states[id] = State::kDone;
          order.push_back(id);
          stack.pop_back();
        }
      }
    }
    return order;
  }

  // `sizes` has those of the callees.
  [[nodiscard]] uint64_t withCallees(const Code& code, uint64_t size,
                                     std::span<const uint64_t> sizes) const {
    for (const Code::Call& call : code.calls)
      size = std::min(size + (call.copies * sizeOfCall(call, sizes[call.callee])), kMaxSize);
    return std::min(size, kMaxSize);
  }

  [[nodiscard]] uint64_t sizeOfCall(const Code::Call& call, uint64_t inlined) const {
    const Node& node = graph_[call.callee];
    if (node.name.starts_with("llvm.") || node.name == "__nvvm_reflect") return 1;
    if (!codes_[call.callee].live || node.out_of_line) return kCallSize;
    return call.constant ? 1 + (inlined / kFoldingFactor) : inlined;
  }

  void estimate(Id id) {
    Node& node = graph_[id];
    const Code& code = codes_[id];
    const uint64_t size = sizes_[id] = withCallees(code, code.own.optimized, sizes_);
    const uint64_t lowered = lowered_[id] = withCallees(code, code.own.lowered, lowered_);
    const bool kernel = node.kind == Node::Kind::kKernel;
    node.out_of_line |= !kernel && staysOutOfLine(id);
    node.work = kFunctionWork + (kWrittenWork * code.instructions) + (kInlinedWork * size);
    if (!kernel && !node.out_of_line && (node.discardable || code.closed)) return;
    node.work += prices_.function + (prices_.instruction * lowered);
    node.bytes = (kernel ? kKernelBytes : kFunctionBytes) + (kInstructionBytes * lowered);
  }

  [[nodiscard]] bool staysOutOfLine(Id id) const {
    const Code& code = codes_[id];
    if (code.inlining != Code::Inlining::kAllowed) return code.inlining == Code::Inlining::kNever;
    if (doomed_.contains(id) && sizes_[id] > kMaxDoomedSize) return true;
    if (code.closed && !called_again_.contains(id)) return false;
    return sizes_[id] > (code.cold || unlikely_.contains(id) ? kMaxColdSize : max_inlined_);
  }

  Graph& graph_;
  std::span<const Code> codes_;
  const Prices& prices_;
  uint64_t max_inlined_;
  std::vector<uint64_t> sizes_;
  std::vector<uint64_t> lowered_;
  // The functions with several calls, with a doomed one, and with an unlikely one.
  NodeSet called_again_;
  NodeSet doomed_;
  NodeSet unlikely_;
};

}  // namespace

Estimate estimateFunctions(Graph& graph, std::span<const Code> codes, const Prices& prices,
                           uint64_t max_inlined) {
  return Estimator(graph, codes, prices, max_inlined).run();
}

}  // namespace passmill::partition
