#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/server.h>
#include <grpcpp/server_context.h>
#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <thread>

#include "support/unique_fd.h"

namespace passmill::server {

// Accepts the connections of a Unix socket, and hands them to gRPC.
//
// gRPC does not tell which user is behind a connection that it accepted itself. One that it is
// handed has its descriptor for a name, so the kernel can be asked.
class UnixAcceptor {
 public:
  // A listening socket at this path, whose permissions follow the umask. Null, with errno, on
  // failure.
  static UniqueFd listenOn(const std::filesystem::path& path);

  // Nothing if the call did not come through an acceptor.
  static std::optional<uid_t> userOf(const grpc::ServerContext& context);

  // This must be destroyed before the server shuts down.
  UnixAcceptor(UniqueFd socket, grpc::Server& server);

 private:
  std::jthread thread_;
};

// The caller's address, for the log.
std::string peerOf(const grpc::ServerContext& context);

}  // namespace passmill::server
