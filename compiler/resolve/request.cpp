#include "compiler/resolve/request.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "compiler/resolve/options.h"
#include "support/results.h"

namespace passmill::resolve {
namespace {

constexpr int kMaxTargets = 64;

absl::Status addTarget(const std::string& spelling, const v1::Options& requested,
                       const v1::DescribeResponse& known, std::vector<TargetJob>& targets) {
  auto resolved = resolveTarget(spelling, known);
  if (!resolved.ok()) return resolved.status();
  auto options = resolveOptions(requested, resolved->vendor, known);
  if (!options.ok()) return options.status();
  worker::Job job;
  job.set_kind(worker::Job::KIND_COMPILE);
  job.set_target(resolved->name);
  *job.mutable_options() = *std::move(options);
  targets.push_back(
      {.spelling = spelling, .resolved = *std::move(resolved), .job = std::move(job)});
  return absl::OkStatus();
}

}  // namespace

absl::Status checkToolchain(const std::string& required, const v1::DescribeResponse& known) {
  if (required.empty() || required == known.toolchain()) return absl::OkStatus();
  return absl::FailedPreconditionError("the daemon has the toolchain " + known.toolchain() +
                                       ", and the request requires '" + excerpt(required) + "'");
}

absl::Status checkRequest(const v1::CompileRequest& request, const v1::DescribeResponse& known) {
  if (request.targets_size() > kMaxTargets) {
    return absl::InvalidArgumentError(absl::StrCat("a request can have ", kMaxTargets, " targets"));
  }
  if (!(request.timeout_seconds() >= 0)) {
    return absl::InvalidArgumentError("the timeout must be 0 or more");
  }
  if (!v1::Priority_IsValid(request.priority())) {
    return absl::InvalidArgumentError("the priority is unknown");
  }
  return checkToolchain(request.require_toolchain(), known);
}

absl::StatusOr<std::vector<TargetJob>> resolveRequest(const v1::CompileRequest& request,
                                                      const v1::DescribeResponse& known) {
  absl::Status status = checkRequest(request, known);
  std::vector<TargetJob> targets;
  for (const std::string& spelling : request.targets()) {
    if (status.ok()) status = addTarget(spelling, request.options(), known, targets);
  }
  if (!status.ok()) return status;
  return targets;
}

worker::Job identifyJob(const v1::CompileRequest& request) {
  worker::Job job;
  job.set_kind(worker::Job::KIND_IDENTIFY);
  // For this output, a module need not name a target.
  if (request.options().emit() == v1::EMIT_MLIR) job.mutable_options()->set_emit(v1::EMIT_MLIR);
  return job;
}

absl::Status addNamedTarget(const v1::CompileRequest& request, const v1::DescribeResponse& known,
                            v1::Result& identified, std::vector<TargetJob>& targets) {
  if (identified.outcome() != v1::OUTCOME_OK) return absl::OkStatus();
  const auto named = resolveTarget(identified.target(), known);
  if (named.ok()) return addTarget(identified.target(), request.options(), known, targets);
  identified = failedResult(v1::OUTCOME_ERROR,
                            absl::StrCat("the module names an ", named.status().message()));
  return absl::OkStatus();
}

absl::StatusOr<worker::Job> bundleJob(const v1::BundleRequest& request,
                                      const v1::DescribeResponse& known) {
  worker::Job job;
  job.set_kind(worker::Job::KIND_BUNDLE);
  job.mutable_bundle()->set_compress(request.compress());
  absl::flat_hash_set<std::string> names;
  for (const v1::BundleRequest::Entry& entry : request.entries()) {
    const auto target = resolveTarget(entry.target(), known);
    if (!target.ok()) return target.status();
    worker::Bundle::Member& member = *job.mutable_bundle()->add_members();
    member.set_target(target->name);
    member.set_vendor(target->vendor);
    member.set_size(entry.binary().size());
    // The worker refuses a repeated target, and millions more entries may follow.
    if (!names.insert(target->name).second) break;
  }
  return job;
}

}  // namespace passmill::resolve
