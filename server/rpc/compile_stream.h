#pragma once

#include "passmill/v1/compiler.grpc.pb.h"
#include "server/access/gate.h"
#include "server/request/handler.h"

namespace passmill::server {

using CompileStream = grpc::ServerReaderWriter<v1::CompileStreamResponse, v1::CompileStreamRequest>;

// Serves one CompileStream call to its end.
absl::Status serveCompileStream(RequestHandler& handler, Gate& gate, grpc::ServerContext& context,
                                CompileStream& stream);

// Whether the caller has asked for results without their timing rows.
bool omitsTimings(const grpc::ServerContext& context);

}  // namespace passmill::server
