#include "compiler/split/continuation.h"

#include "compiler/targets/target.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

// A job's options are in its key, so each job keeps only those that it acts on.

worker::Job linkJob(worker::Job job) {
  job.set_kind(worker::Job::KIND_LINK);
  v1::Options& options = *job.mutable_options();
  // The parts hold what they need of them.
  options.clear_libraries();
  // If a module with a pipeline was split, the pipeline was for its MLIR.
  options.clear_passes();
  // They are folded in, so only the parts that they changed have new keys.
  options.clear_specializations();
  return job;
}

worker::Job partJob(worker::Job link, const SplitRules& rules) {
  link.set_kind(worker::Job::KIND_PART);
  if (link.options().emit() == v1::EMIT_BINARY && rules.clearLinkOptions != nullptr)
    rules.clearLinkOptions(*link.mutable_options());
  return link;
}

}  // namespace

worker::Continuation continuationOf(const worker::Job& job, const SplitRules& rules,
                                    std::vector<PartInput> parts) {
  worker::Step link;
  link.set_name("link");
  *link.mutable_job() = linkJob(job);
  // Finished binaries are only put end to end.
  link.set_uncached(job.options().emit() == v1::EMIT_KERNELS);
  const worker::Job part_job = partJob(link.job(), rules);

  worker::Continuation continuation;
  continuation.set_name("split");
  for (PartInput& part : parts) {
    link.add_needs(continuation.steps_size());
    worker::Step& step = *continuation.add_steps();
    step.set_name(validUtf8(part.name));
    *step.mutable_job() = part_job;
    step.set_input(std::move(part.module));
    step.set_cost(part.likely_work);
  }
  *continuation.add_steps() = std::move(link);
  return continuation;
}

}  // namespace passmill::compiler
