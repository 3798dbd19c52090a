// Each running step has a thread. Most of them only wait, for a CPU or for the service.
#include "client/launcher/run/executor.h"

#include <algorithm>
#include <deque>
#include <map>
#include <thread>

#include "client/launcher/local_runs.h"

namespace passmill::launcher {
namespace {

constexpr size_t kMaxRunning = 32;
// What Clang's own process returns after a crash, which its driver would go on to report.
constexpr int kCrashStatus = 70;

struct Node {
  Step step;
  std::stop_source stop = {};
  // Its thread sets these.
  absl::StatusOr<StepResult> result = StepResult();
  Steps added = {};
  double seconds = 0;
  // Last, so that it is joined first.
  std::jthread thread = {};
};

bool failsAsDriverWould(const Step& step, const StepResult& result) {
  return step.speaks_for_driver && result.status > 0 && result.status != kCrashStatus &&
         (step.own_failure.empty() ||
          result.messages.standard_error.find(step.own_failure) == std::string::npos);
}

class Executor {
 public:
  explicit Executor(Runner& runner) : runner_(runner) {}

  absl::StatusOr<Execution> run(Steps steps, const std::stop_token& stop) {
    add(std::move(steps), 0);
    while (true) {
      if (stop.stop_requested()) abandon(absl::CancelledError("interrupted"));
      startReady();
      if (running_.empty()) break;
      std::unique_lock lock(mutex_);
      const std::stop_token unless = fault_.ok() ? stop : std::stop_token();
      if (!ended_one_.wait(lock, unless, [&] { return !ended_.empty(); })) continue;
      const Order order = ended_.front();
      ended_.pop_front();
      lock.unlock();
      finish(order);
    }
    if (!fault_.ok()) return fault_;
    if (!failed_ && !waiting_.empty()) return runLocally(kSystem, "a step's input is never made");
    return sumUp();
  }

 private:
  // The rank, and then the order in which steps were added.
  using Order = std::pair<int, uint32_t>;

  void add(Steps steps, int base_rank) {
    for (Step& step : steps) {
      step.rank += base_rank;
      const Order order(step.rank, static_cast<uint32_t>(nodes_.size()));
      for (const std::string& file : filesOf(step)) ++unmade_[file];
      nodes_[order].step = std::move(step);
      waiting_.insert(order);
    }
  }

  static std::vector<std::string> filesOf(const Step& step) {
    std::vector<std::string> files = step.outputs;
    if (!step.log.empty()) files.push_back(step.log);
    return files;
  }

  [[nodiscard]] bool matters(Order order) const {
    return fault_.ok() && (!failed_ || order.first < failed_->first);
  }

  void startReady() {
    for (auto next = waiting_.begin();
         next != waiting_.end() && running_.size() < kMaxRunning && matters(*next);) {
      Node& node = nodes_[*next];
      if (std::ranges::any_of(node.step.inputs, [&](auto& file) { return unmade_[file] > 0; })) {
        ++next;
        continue;
      }
      // It joins the line now, so that steps get the CPU in their order, not their threads'.
      auto cpu = std::make_unique<Cpus::Claim>(
          cpus_, (static_cast<uint64_t>(next->first) << 32) | next->second);
      running_.insert(*next);
      node.thread = std::jthread([this, &node, order = *next, cpu = std::move(cpu)]() mutable {
        work(node, *cpu);
        // The CPU is kept until the steps that need this one's outputs are in the line.
        const std::scoped_lock lock(mutex_);
        held_.push_back(std::move(cpu));
        ended_.push_back(order);
        ended_one_.notify_one();
      });
      next = waiting_.erase(next);
    }
    const std::scoped_lock lock(mutex_);
    if (ended_.empty()) held_.clear();
  }

  void work(Node& node, Cpus::Claim& cpu) {
    if (node.step.action) {
      absl::StatusOr<Steps> added = node.step.action();
      if (!added.ok()) node.result = added.status();
      if (added.ok()) node.added = *std::move(added);
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    node.result = runner_.run(node.step, cpu, node.stop.get_token());
    node.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start - cpu.waited())
            .count();
    if (!node.result.ok() || node.step.log.empty()) return;
    const Messages logged = std::exchange(node.result->messages, {});
    absl::Status written = writeWorkFile(node.step.log, logged.standard_error);
    written.Update(writeWorkFile(node.step.log + kLogOfOutput, logged.standard_output));
    if (!written.ok()) node.result = written;
  }

  void finish(Order order) {
    Node& node = nodes_[order];
    node.thread.join();
    running_.erase(order);
    if (!matters(order)) return;
    if (!node.result.ok()) {
      abandon(node.result.status());
    } else if (node.result->status == 0) {
      add(std::move(node.added), node.step.rank);
      for (const std::string& file : filesOf(node.step)) --unmade_[file];
      done_.insert(order);
    } else if (failsAsDriverWould(node.step, *node.result)) {
      failed_ = order;
      done_.insert(order);
      stopWhatNoLongerMatters();
    } else {
      abandon(runLocally(kDiagnostics, "the step '" + node.step.name + "' failed"));
    }
  }

  void abandon(const absl::Status& why) {
    fault_.Update(why);
    stopWhatNoLongerMatters();
  }

  void stopWhatNoLongerMatters() {
    for (const Order& order : running_) {
      if (!matters(order)) nodes_[order].stop.request_stop();
    }
  }

  Execution sumUp() {
    Execution all;
    std::map<int, Messages> by_rank;
    for (const Order& order : done_) {
      Node& node = nodes_[order];
      if (node.step.action || (failed_ && order.first > failed_->first)) continue;
      StepResult& result = *node.result;
      Messages& messages = by_rank[order.first];
      if (node.step.overrules) messages = {};
      messages += result.messages;
      if (order == failed_) all.status = result.status;
      if (all.facts.ok() && !result.facts.ok()) all.facts = result.facts.status();
      if (all.facts.ok()) all.facts->MergeFrom(*result.facts);
      all.trace.merge(std::move(result.trace));
      all.steps.push_back(
          {.name = node.step.name,
           .target = node.step.target,
           .where = result.where,
           .seconds = node.seconds,
           .cost_seconds = result.cost_seconds > 0 ? result.cost_seconds : node.seconds,
           .why_here = result.where == Where::kHere ? result.why_here : "",
           .preamble = result.preamble});
    }
    for (const auto& [rank, messages] : by_rank) all.messages += messages;
    return all;
  }

  Runner& runner_;
  Cpus cpus_;

  std::mutex mutex_;
  std::condition_variable_any ended_one_;
  std::deque<Order> ended_;
  std::vector<std::unique_ptr<Cpus::Claim>> held_;

  std::map<Order, Node> nodes_;
  std::set<Order> waiting_;
  std::set<Order> running_;
  std::set<Order> done_;
  // For each file, how many unfinished steps have it as an output.
  std::map<std::string, int> unmade_;
  std::optional<Order> failed_;
  absl::Status fault_;
};

}  // namespace

absl::StatusOr<Execution> execute(Steps steps, Runner& runner, const std::stop_token& stop) {
  return Executor(runner).run(std::move(steps), stop);
}

}  // namespace passmill::launcher
