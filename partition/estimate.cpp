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
// Sums must not overflow.
constexpr uint64_t kMaxSize = 1'000'000;

// Loops with more trips are seldom unrolled in full, without and with a pragma.
constexpr uint64_t kMaxTrips = 16;
constexpr uint64_t kMaxAskedTrips = 128;
// Nor are those that would become larger. Without a pragma, LLVM's limit is 300 instructions, and
// several times that where unrolling saves much.
constexpr uint64_t kMaxUnrolledSize = 1000;
constexpr uint64_t kMaxAskedSize = 16'384;
constexpr uint64_t kMaxCopies = 1024;

// The optimizer simplifies each function before it inlines it. In microseconds: for the function,
// for each instruction as written, and for each after inlining and unrolling.
constexpr uint64_t kFunctionWork = 120;
constexpr uint64_t kWrittenWork = 6;
constexpr uint64_t kInlinedWork = 1;

// In a binary: a kernel's descriptor, metadata and symbols, a function's, and an instruction.
constexpr uint64_t kKernelBytes = 1200;
constexpr uint64_t kFunctionBytes = 400;
constexpr uint64_t kInstructionBytes = 8;

// The copies that unrolling makes of a loop's body, which has this size.
uint64_t unrolledCopies(const Code::Loop& loop, uint64_t size) {
  if (loop.trips == 0 || loop.trips > (loop.asked ? kMaxAskedTrips : kMaxTrips)) return 1;
  if (loop.asked) return std::clamp<uint64_t>(kMaxAskedSize / (size + 1), 1, loop.trips);
  return loop.trips * size <= kMaxUnrolledSize ? loop.trips : 1;
}

class Estimator {
 public:
  Estimator(Graph& graph, std::span<const Code> codes, const Prices& prices, uint64_t max_inlined)
      : graph_(graph),
        codes_(codes),
        prices_(prices),
        max_inlined_(max_inlined),
        sizes_(graph.size()),
        lowered_(graph.size()),
        least_lowered_(graph.size()) {}

  Estimate run() && {
    classifyCalls();
    std::vector<Id> order = sortCalleesFirst();
    for (const Id id : order) estimate(id);
    doubtUncalled();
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

  struct Copies {
    uint64_t likely = 1;
    uint64_t least = 1;
  };

  // Of each loop's body. Like LLVM, it unrolls the inner loops first, with their callees inlined.
  [[nodiscard]] std::vector<Copies> unroll(const Code& code) const {
    std::vector<uint64_t> sizes(code.loops.size());
    for (const Code::Call& call : code.calls)
      sizes[call.loop] += sizeOfCall(call, sizes_[call.callee]);
    std::vector<Copies> copies(code.loops.size());
    for (size_t index = code.loops.size() - 1; index > 0; --index) {
      const Code::Loop& loop = code.loops[index];
      const uint64_t size = sizes[index] + loop.own.optimized;
      copies[index].likely = unrolledCopies(loop, size);
      sizes[loop.outer] += copies[index].likely * size;
    }
    for (size_t index = 1; index < code.loops.size(); ++index) {
      const Code::Loop& loop = code.loops[index];
      const uint64_t likely = copies[index].likely;
      const uint64_t least = loop.asked && !loop.doubtful && likely == loop.trips ? likely : 1;
      copies[index] = {.likely = std::min(copies[loop.outer].likely * likely, kMaxCopies),
                       .least = std::min(copies[loop.outer].least * least, kMaxCopies)};
    }
    return copies;
  }

  void measure(Id id) {
    const Code& code = codes_[id];
    const std::vector<Copies> copies = unroll(code);
    Tally likely;
    Tally least;
    for (size_t index = 0; index < code.loops.size(); ++index) {
      likely.add(code.loops[index].own, copies[index].likely);
      least.add(code.loops[index].sure, copies[index].least);
    }
    for (const Code::Call& call : code.calls) {
      likely.optimized += copies[call.loop].likely * sizeOfCall(call, sizes_[call.callee]);
      likely.lowered += copies[call.loop].likely * sizeOfCall(call, lowered_[call.callee]);
      if (!call.doubtful)
        least.lowered += copies[call.loop].least * sizeOfCall(call, least_lowered_[call.callee]);
    }
    sizes_[id] = std::min(likely.optimized, kMaxSize);
    lowered_[id] = std::min(likely.lowered, kMaxSize);
    least_lowered_[id] = std::min(least.lowered, lowered_[id]);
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
    measure(id);
    const uint64_t size = sizes_[id];
    const uint64_t lowered = lowered_[id];
    const bool kernel = node.kind == Node::Kind::kKernel;
    node.out_of_line |= !kernel && staysOutOfLine(id);
    node.work = kFunctionWork + (kWrittenWork * code.instructions) + (kInlinedWork * size);
    if (!kernel && !node.out_of_line && (node.discardable || code.closed)) return;
    node.work += prices_.function + (prices_.instruction * lowered);
    node.bytes = (kernel ? kKernelBytes : kFunctionBytes) + (kInstructionBytes * lowered);
    node.doubtful_bytes = kInstructionBytes * (lowered - least_lowered_[id]);
  }

  // A function goes with the last of its calls.
  void doubtUncalled() {
    NodeSet kept;
    for (Id id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (node.kind == Node::Kind::kKernel || !(node.discardable || codes_[id].closed))
        kept.add({&id, 1});
    }
    for (size_t next = 0; next < kept.ids().size(); ++next) {
      for (const Code::Call& call : codes_[kept.ids()[next]].calls) {
        if (!call.doubtful) kept.add({&call.callee, 1});
      }
    }
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!kept.contains(id)) graph_[id].doubtful_bytes = graph_[id].bytes;
    }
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
  std::vector<uint64_t> least_lowered_;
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
