#pragma once

#include <optional>
#include <vector>

#include "server/schedule/flight.h"

namespace passmill::server {

// The state of one continuation: which steps can start, with what input, and what the job's result
// is in the end. It runs nothing itself, and is not for several threads at once.
//
// A worker may have been taken over by its input, so the graph is checked. One that is malformed or
// past a limit fails the job.
//
// A step whose need has failed is skipped. All others run to their end, so that they are cached for
// the next try.
class StepGraph {
 public:
  // Of continuations within continuations. Origin::max_steps bounds their size.
  static constexpr unsigned kMaxDepth = 8;

  struct Wave {
    // The steps' indices, and their tasks in the same order.
    std::vector<size_t> steps;
    std::vector<Task> tasks;
  };

  // `reply` has a continuation, and answers a job of this origin. `charge` is for it.
  StepGraph(const Origin& origin, worker::JobResult reply, Charge charge);

  // Starts the steps that have all that they need, the costliest first.
  Wave start();
  // The claim's flight has finished.
  void finish(size_t step, Claim claim);
  // Whether no step is running, and none can start.
  [[nodiscard]] bool done() const { return running_ == 0 && ready_.empty(); }

  // Once it is done.

  // The workers' steps before the last that have a result.
  [[nodiscard]] std::vector<Claim> parts() const;
  // The last step's result, with the job's own and the provenance of all. If steps failed, it has
  // the outcome and the errors of the first.
  Flight::Value takeResult();

 private:
  struct Node {
    worker::Step step;
    std::vector<size_t> needed_by = {};
    size_t unmet_needs = 0;
    // Without a flight until the step has finished.
    Claim claim = {};
    // Of its result, if it succeeded.
    uint64_t result_bytes = 0;

    // Null unless it has finished with one.
    [[nodiscard]] const Product* product() const;
  };

  void fail(v1::Outcome outcome, std::string_view message);
  // A bound on the size of the step's StepInput, if it has one.
  [[nodiscard]] uint64_t gatheredBytes(const worker::Step& step) const;
  // `charge` is for its StepInput.
  Task taskFor(worker::Step& step, Charge charge) const;
  void markCachedKernels(v1::Result& whole) const;

  // What the steps inherit.
  Origin origin_;
  // Of the job that answered with the continuation.
  v1::Result own_;
  Charge charge_;
  // The ledger's, if it had no room for a step's input.
  absl::Status refusal_;
  std::vector<Node> nodes_;
  std::vector<size_t> ready_;
  size_t running_ = 0;
  // Of all the StepInputs so far.
  uint64_t passed_bytes_ = 0;
};

}  // namespace passmill::server
