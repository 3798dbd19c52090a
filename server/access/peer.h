// Who is at the other end of a call's connection.
//
// gRPC does not tell which user is behind a connection that it accepted itself. One of a Unix
// socket that it is handed has its descriptor for a name, so the kernel can be asked.
#pragma once

#include <grpcpp/server_context.h>
#include <sys/types.h>

#include <optional>
#include <string>

namespace passmill::server {

inline constexpr const char* kDescriptorPrefix = "fd:";

// Nothing unless the call came through a Unix socket.
std::optional<uid_t> userOf(const grpc::ServerContext& context);

// The caller's address, for the log.
std::string peerOf(const grpc::ServerContext& context);

}  // namespace passmill::server
