#include "compiler/driver/job.h"

#include "compiler/driver/bundle.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/identify.h"
#include "compiler/driver/join.h"
#include "compiler/llvm/blame.h"
#include "compiler/split/extract.h"
#include "support/text.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

using worker::Job;

Scope scopeOf(const Job& message) {
  if (message.kind() != Job::KIND_PART) return Scope::kWholeModule;
  return message.options().emit() == v1::EMIT_KERNELS ? Scope::kStandalonePart : Scope::kLinkedPart;
}

Expected<Answer> identify(const std::string& input, Workspace& workspace) {
  Expected<std::string> target = identifyTarget(DecodedInput(input), workspace);
  if (!target) return target.takeError();
  Output output;
  output.details.set_target(validUtf8(*target));
  return output;
}

Expected<Answer> join(const std::string& input, const StageContext& context) {
  worker::StepInput parts;
  if (!parts.ParseFromString(input)) return compileError("malformed link job");
  if (context.workspace.message.kind() == Job::KIND_FINISH) return finish(parts, context);
  return joinParts(parts, context);
}

Expected<Answer> bundle(const std::string& input, Workspace& workspace) {
  workspace.watch.start(Stage::kLink, "bundle");
  Expected<std::string> file = makeBundle(workspace.message.bundle(), input);
  if (!file) return file.takeError();
  return Output{std::move(*file)};
}

Expected<Answer> answer(const std::string& input, const Backends& backends, Workspace& workspace) {
  const Job::Kind kind = workspace.message.kind();
  const bool joins = kind == Job::KIND_LINK || kind == Job::KIND_FINISH || kind == Job::KIND_BUNDLE;
  workspace.watch.start(joins ? Stage::kLink : Stage::kParse, "read-job");
  if (kind == Job::KIND_IDENTIFY) return identify(input, workspace);
  if (kind == Job::KIND_BUNDLE) return bundle(input, workspace);

  Expected<StageContext> context = selectTarget(backends, workspace);
  if (!context) return context.takeError();
  return joins ? join(input, *context) : compile(input, *context);
}

void addAnswer(Answer answer, worker::JobResult& reply) {
  v1::Result& result = *reply.mutable_result();
  if (auto* split = std::get_if<SplitModule>(&answer)) {
    *reply.mutable_continuation() = std::move(split->continuation);
    addTable(std::move(split->table), result);
    return;
  }
  auto& output = std::get<Output>(answer);
  if (!output.rest.steps().empty()) *reply.mutable_continuation() = std::move(output.rest);
  result = std::move(output.details);
  result.set_output(std::move(output.bytes));
  addTable(std::move(output.table), result);
}

// The only place that fills a reply. A failed one has its diagnostics and times, and nothing else.
worker::JobResult replyWith(Expected<Answer> answer, Workspace& workspace) {
  worker::JobResult reply;
  const v1::Outcome outcome = workspace.diagnostics.conclude(answer.takeError());
  if (outcome == v1::OUTCOME_OK) {
    addAnswer(std::move(*answer), reply);
  } else if (outcome == v1::OUTCOME_ERROR && workspace.module && workspace.target) {
    blameOperations(*workspace.module, workspace.watch.breadcrumb().function.get(),
                    *workspace.target, workspace.diagnostics);
  }
  v1::Result& result = *reply.mutable_result();
  result.set_outcome(outcome);
  result.set_printed_ir(workspace.printer.finish(outcome, workspace.diagnostics));
  workspace.diagnostics.moveInto(result);
  workspace.watch.finish(result);
  reply.set_retire(workspace.tainted);
  return reply;
}

}  // namespace

worker::JobResult runJob(const std::string& input, const Backends& backends, Workspace& workspace) {
  return replyWith(answer(input, backends, workspace), workspace);
}

worker::JobResult abandonJob(v1::Outcome outcome, StringRef reason, Workspace& workspace) {
  workspace.tainted = true;
  const std::string place = workspace.watch.breadcrumb().describe();
  return replyWith(jobError(outcome, reason.rtrim() + " (" + place + ")"), workspace);
}

Expected<StageContext> selectTarget(const Backends& backends, Workspace& workspace) {
  const JobContext& job = workspace.job;
  PASSMILL_TRY(workspace.llvm_options.setRequested(job.options));
  for (const auto& [vendor, backend] : backends.all()) {
    std::optional<Target> target = vendor->findTarget(job.target, job.options);
    if (!target) continue;
    if (target->ir->prepareContext != nullptr) target->ir->prepareContext(workspace.context);
    if (target->split != nullptr) registerUsualNames(workspace.context);
    workspace.target = std::make_unique<const Target>(std::move(*target));
    return StageContext{.job = job,
                        .target = *workspace.target,
                        .backend = *backend,
                        .scope = scopeOf(workspace.message),
                        .workspace = workspace};
  }
  return compileError("unknown target '" + job.target + "'");
}

}  // namespace passmill::compiler
