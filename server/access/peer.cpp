#include "server/access/peer.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <sys/socket.h>

namespace passmill::server {

std::optional<uid_t> userOf(const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  absl::string_view number = peer;
  int fd = -1;
  ucred credentials{};
  socklen_t size = sizeof credentials;
  // gRPC closes a descriptor only after the last call on it, so the number is not yet another's.
  if (!absl::ConsumePrefix(&number, kDescriptorPrefix) || !absl::SimpleAtoi(number, &fd) ||
      getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return std::nullopt;
  }
  return credentials.uid;
}

std::string peerOf(const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  return peer.starts_with(kDescriptorPrefix) ? "unix:" : peer;
}

}  // namespace passmill::server
