#include "server/access/unix_acceptor.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <chrono>

namespace passmill::server {
namespace {

constexpr const char* kDescriptorPrefix = "fd:";

void acceptUntil(const std::stop_token& stop, int socket, grpc::Server& server) {
  // In gVisor, shutting a socket down does not wake the thread that accepts on it.
  const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback wake(stop, [&] {
    shutdown(socket, SHUT_RDWR);
    eventfd_write(stopped.get(), 1);
  });
  std::array<pollfd, 2> events = {{{socket, POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
  while (!stop.stop_requested()) {
    if (poll(events.data(), events.size(), -1) <= 0 || stop.stop_requested()) continue;
    const int connection = accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
      grpc::AddInsecureChannelFromFd(&server, connection);
    } else if (!stop.stop_requested()) {
      // Out of descriptors or memory. The connection waits in the backlog until some are free.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace

UniqueFd UnixAcceptor::listenOn(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.native().copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return {};
  }
  return fd;
}

std::optional<uid_t> UnixAcceptor::userOf(const grpc::ServerContext& context) {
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

UnixAcceptor::UnixAcceptor(UniqueFd socket, grpc::Server& server)
    : thread_([socket = std::move(socket), &server](const std::stop_token& stop) {
        acceptUntil(stop, socket.get(), server);
      }) {}

std::string peerOf(const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  return peer.starts_with(kDescriptorPrefix) ? "unix:" : peer;
}

}  // namespace passmill::server
