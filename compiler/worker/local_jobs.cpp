#include "compiler/worker/local_jobs.h"

#include <vector>

#include "compiler/worker/fatal_errors.h"

namespace passmill::compiler {

worker::JobResult LocalJobs::runOne(const worker::Job& job, const std::string& input) {
  worker::JobResult kept;
  Workspace workspace(job, limits_, breadcrumb_);
  runAndDeliver(input, backends_, workspace, [&](worker::JobResult reply) {
    observer_(reply);
    kept = std::move(reply);
  });
  return kept;
}

v1::Result LocalJobs::runAll(const worker::Job& job, const std::string& input) {
  worker::JobResult reply = runOne(job, input);
  std::vector<v1::Result> results;
  for (const worker::Step& step : reply.continuation().steps()) {
    worker::StepInput joined;
    joined.set_input(step.input());
    for (const uint32_t index : step.needs()) *joined.add_needed() = results.at(index);
    results.push_back(
        runAll(step.job(), step.needs().empty() ? step.input() : joined.SerializeAsString()));
    if (results.back().outcome() != v1::OUTCOME_OK) break;
  }
  return std::move(results.empty() ? *reply.mutable_result() : results.back());
}

}  // namespace passmill::compiler
