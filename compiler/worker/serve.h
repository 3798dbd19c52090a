#pragma once

namespace passmill::compiler {

// Answers the daemon's jobs (proto/worker/worker.proto) until it closes the socket. Returns the
// exit status.
int serve();

}  // namespace passmill::compiler
