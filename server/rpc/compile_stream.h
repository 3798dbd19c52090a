#pragma once

#include "server/access/gate.h"
#include "server/request/handler.h"
#include "server/rpc/call.h"

namespace passmill::server {

// Serves one CompileStream call to its end.
absl::Status serveCompileStream(RequestHandler& handler, Gate& gate, Call& call);

// Whether the caller has asked for results without their timing rows.
bool omitsTimings(const grpc::ServerContext& context);

}  // namespace passmill::server
