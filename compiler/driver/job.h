// One job of any kind, from its input to its reply.
#pragma once

#include <string>

#include "compiler/driver/backends.h"
#include "compiler/driver/stages.h"

namespace passmill::compiler {

worker::JobResult runJob(const std::string& input, const Backends& backends, Workspace& workspace);

// The reply for a job that is stuck in one of LLVM's fatal error handlers.
worker::JobResult abandonJob(v1::Outcome outcome, llvm::StringRef reason, Workspace& workspace);

// Finds the job's target, and applies its back-end options for as long as the workspace lasts.
llvm::Expected<StageContext> selectTarget(const Backends& backends, Workspace& workspace);

}  // namespace passmill::compiler
