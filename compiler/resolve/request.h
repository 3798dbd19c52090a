// Resolving turns a request into jobs. Names and options get their canonical form, so that requests
// which mean the same have the same key. No byte of a module or a binary is parsed.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "compiler/resolve/target_names.h"
#include "worker/worker.pb.h"

namespace passmill::resolve {

// One target of a request.
struct TargetJob {
  // As the request or the module has it.
  std::string spelling;
  ResolvedTarget resolved;
  // Compiles the module for it.
  worker::Job job;
};

// FAILED_PRECONDITION if a fingerprint is required, and is not the daemon's.
absl::Status checkToolchain(const std::string& required, const v1::DescribeResponse& known);

// Checks what is quick to check: the number of targets, the timeout, the priority and the
// toolchain.
absl::Status checkRequest(const v1::CompileRequest& request, const v1::DescribeResponse& known);

// Checks all of the request but its module. There are no targets if it leaves them to the module.
absl::StatusOr<std::vector<TargetJob>> resolveRequest(const v1::CompileRequest& request,
                                                      const v1::DescribeResponse& known);

// Finds the target that the module names.
worker::Job identifyJob(const v1::CompileRequest& request);

// Adds the target that that job has found. Makes its result a failure if the target is unknown.
absl::Status addNamedTarget(const v1::CompileRequest& request, const v1::DescribeResponse& known,
                            v1::Result& identified, std::vector<TargetJob>& targets);

// Its input is the request's binaries, end to end.
absl::StatusOr<worker::Job> bundleJob(const v1::BundleRequest& request,
                                      const v1::DescribeResponse& known);

}  // namespace passmill::resolve
