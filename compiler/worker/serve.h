#pragma once

#include "compiler/worker/sandbox_kind.h"

namespace passmill::compiler {

// Answers the daemon's jobs (proto/worker/worker.proto) until it closes the socket. Returns the
// exit status.
int serve(worker::SandboxKind sandbox);

}  // namespace passmill::compiler
