#include "server/schedule/step_graph.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "compiler/worker/frame.h"
#include "server/observe/provenance.h"
#include "server/workers/tool_process.h"
#include "support/formatting.h"
#include "support/results.h"

namespace passmill::server {
namespace {

// One step's input can be no larger, and many steps that need one large result must not multiply it
// without end.
constexpr uint64_t kMaxPassedBytes = worker::kMaxFrameBytes;
constexpr uint64_t kTagAndLengthBytes = 6;
// A step's node, task, flight and place in the queue.
constexpr uint64_t kStepBytes = 2048;

bool needsOnlyEarlierSteps(const worker::Continuation& continuation) {
  uint32_t index = 0;
  return std::ranges::all_of(continuation.steps(), [&](const worker::Step& step) {
    const uint32_t own = index++;
    return std::ranges::adjacent_find(step.needs(), std::greater_equal()) == step.needs().end() &&
           (step.needs().empty() || *step.needs().rbegin() < own);
  });
}

toolchain::ToolCall callOf(const worker::Step& step, std::string input) {
  const worker::ToolCall& wanted = step.tool_call();
  toolchain::ToolCall call{.arguments = {wanted.arguments().begin(), wanted.arguments().end()},
                           .inputs = {},
                           .outputs = {wanted.output()}};
  call.inputs.push_back({.name = wanted.input(), .contents = std::move(input)});
  return call;
}

// What a tool writes is no result, so a job must follow it.
bool callsOnlyTheChosenTool(const worker::Continuation& continuation, const Origin& origin) {
  return !continuation.steps().rbegin()->has_tool_call() &&
         std::ranges::all_of(continuation.steps(), [&](const worker::Step& step) {
           return !step.has_tool_call() ||
                  (origin.chosen_tool && step.needs().empty() &&
                   toolchain::checkCall(origin.chosen_tool->kind, callOf(step, "")).ok());
         });
}

}  // namespace

const Product* StepGraph::Node::product() const {
  return claim.flight && claim.flight->value().ok() ? &*claim.flight->value() : nullptr;
}

StepGraph::StepGraph(const Origin& origin, worker::JobResult reply, Charge charge)
    : origin_(origin), own_(std::move(*reply.mutable_result())), charge_(std::move(charge)) {
  // Only a step makes the output.
  own_.clear_output();
  charge_.settle(reply.ByteSizeLong() + own_.ByteSizeLong() +
                 (kStepBytes * reply.continuation().steps_size()));
  own_.clear_kernels();
  const auto size = static_cast<uint32_t>(reply.continuation().steps_size());
  if (size == 0 || !needsOnlyEarlierSteps(reply.continuation()) ||
      !callsOnlyTheChosenTool(reply.continuation(), origin)) {
    fail(v1::OUTCOME_CRASH, "the compiler crashed: it answered with a malformed graph of jobs");
    return;
  }
  if (origin.depth >= kMaxDepth) {
    fail(v1::OUTCOME_LIMIT, absl::StrCat("the jobs are nested more than ", kMaxDepth, " deep"));
    return;
  }
  if (size > origin.max_steps) {
    fail(v1::OUTCOME_LIMIT,
         absl::StrCat("the job has ", size, " steps, and its limit is ", origin.max_steps));
    return;
  }
  ++origin_.depth;
  origin_.max_steps = (origin.max_steps - size) / size;

  nodes_.reserve(size);
  for (worker::Step& step : *reply.mutable_continuation()->mutable_steps()) {
    for (const uint32_t need : step.needs()) nodes_[need].needed_by.push_back(nodes_.size());
    if (step.has_tool_call()) step.set_uncached(true);
    const size_t needs = step.needs().size();
    if (needs == 0) ready_.push_back(nodes_.size());
    nodes_.push_back({.step = std::move(step), .unmet_needs = needs});
  }
}

void StepGraph::fail(v1::Outcome outcome, std::string_view message) {
  own_.set_outcome(outcome);
  addDiagnostic(own_, v1::SEVERITY_ERROR, message);
}

StepGraph::Wave StepGraph::start() {
  Wave wave{.steps = std::exchange(ready_, {}), .tasks = {}};
  for (const size_t index : wave.steps) passed_bytes_ += gatheredBytes(nodes_[index].step);
  if (passed_bytes_ > kMaxPassedBytes) {
    if (own_.outcome() == v1::OUTCOME_OK) {
      fail(v1::OUTCOME_LIMIT,
           "the job's steps pass on more than the limit of " + formatBytes(kMaxPassedBytes));
    }
    return {};
  }
  // So that the workers finish together.
  std::ranges::sort(wave.steps, [&](size_t a, size_t b) {
    return std::pair(nodes_[b].step.cost(), a) < std::pair(nodes_[a].step.cost(), b);
  });
  wave.tasks.reserve(wave.steps.size());
  for (const size_t index : wave.steps) {
    const uint64_t bytes = gatheredBytes(nodes_[index].step);
    absl::StatusOr<Charge> charge = bytes > 0 ? origin_.account.take(bytes, bytes) : Charge();
    refusal_.Update(charge.status());
    if (!refusal_.ok()) return {};
    wave.tasks.push_back(taskFor(nodes_[index].step, *std::move(charge)));
  }
  running_ += wave.steps.size();
  return wave;
}

// It must not be too low: a message past the limit serializes to nothing, which is a valid input.
uint64_t StepGraph::gatheredBytes(const worker::Step& step) const {
  if (step.needs().empty()) return 0;
  uint64_t bytes = kTagAndLengthBytes + step.input().size();
  for (const uint32_t need : step.needs()) bytes += kTagAndLengthBytes + nodes_[need].result_bytes;
  return bytes;
}

Task StepGraph::taskFor(worker::Step& step, Charge charge) const {
  std::string input = std::move(*step.mutable_input());
  if (!step.needs().empty()) {
    worker::StepInput gathered;
    gathered.set_input(std::move(input));
    for (const uint32_t need : step.needs()) {
      *gathered.add_needed() = withoutProvenance(nodes_[need].product()->wholeResult());
    }
    input = gathered.SerializeAsString();
  }
  Task task(origin_);
  task.use_cache = origin_.use_cache && !step.uncached();
  task.name = step.name();
  if (step.has_tool_call()) {
    const auto job =
        std::make_shared<const ToolJob>(origin_.chosen_tool, callOf(step, std::move(input)));
    task.tool = job;
    task.input = {job, &job->call.inputs.front().contents};
    return task;
  }
  task.job = std::move(*step.mutable_job());
  if (task.use_cache) task.input_hash = storage::hashFields({input});
  charge.settle(input.size());
  task.input = std::move(charge).attachTo(std::move(input));
  return task;
}

void StepGraph::finish(size_t step, Claim claim) {
  --running_;
  Node& node = nodes_[step];
  node.claim = std::move(claim);
  const Product* product = node.product();
  if (product == nullptr || product->result().outcome() != v1::OUTCOME_OK) return;
  node.result_bytes =
      kTagAndLengthBytes + product->output->size() + product->result().ByteSizeLong();
  for (const size_t later : node.needed_by) {
    if (--nodes_[later].unmet_needs == 0) ready_.push_back(later);
  }
}

std::vector<Claim> StepGraph::parts() const {
  std::vector<Claim> parts;
  for (const Node& node : nodes_) {
    if (&node != &nodes_.back() && !node.step.has_tool_call() && node.product() != nullptr)
      parts.push_back(node.claim);
  }
  return parts;
}

Flight::Value StepGraph::takeResult() {
  if (!refusal_.ok()) return refusal_;
  ProvenanceSum sum(own_);
  google::protobuf::RepeatedPtrField<std::string> sources;
  for (const Node& node : nodes_) {
    if (!node.claim.flight) continue;
    const Flight::Value& value = node.claim.flight->value();
    if (!value.ok()) return node.claim.status();
    sum.addTimes(value->entry);
    if (own_.outcome() == v1::OUTCOME_OK) {
      own_.set_outcome(value->result().outcome());
      sum.addMessages(value->result());
    }
    if (!node.step.uncached()) sources.Add(std::string(storage::bytesOf(node.claim.flight->key())));
    sources.MergeFrom(value->entry.sources());
  }
  // The rows are packed first, so that merging does not copy them.
  Product product{.entry = entryOf(std::move(own_))};
  if (const Product* last = nodes_.empty() ? nullptr : nodes_.back().product();
      last != nullptr && product.result().outcome() == v1::OUTCOME_OK) {
    v1::Result whole = withoutProvenance(last->result());
    whole.MergeFrom(product.result());
    markCachedKernels(whole);
    *product.entry.mutable_result() = std::move(whole);
    product.output = last->output;
  }
  *product.entry.mutable_sources() = std::move(sources);
  nodes_.clear();
  charge_ = {};
  return product;
}

// A step that lists a kernel has made it, unless it got that kernel from a step that it needs.
void StepGraph::markCachedKernels(v1::Result& whole) const {
  absl::flat_hash_set<absl::string_view> compiled;
  for (const Node& node : nodes_) {
    if (node.claim.source != Source::kCompiled) continue;
    absl::flat_hash_set<absl::string_view> received;
    for (const uint32_t need : node.step.needs()) {
      for (const v1::Kernel& kernel : nodes_[need].product()->result().kernels()) {
        received.insert(kernel.name());
      }
    }
    for (const v1::Kernel& kernel : node.product()->result().kernels()) {
      if (!kernel.cached() && !received.contains(kernel.name())) compiled.insert(kernel.name());
    }
  }
  for (v1::Kernel& kernel : *whole.mutable_kernels()) {
    kernel.set_cached(!compiled.contains(kernel.name()));
  }
}

}  // namespace passmill::server
