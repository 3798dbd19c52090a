#include "server/access/listening_socket.h"

#include <absl/strings/strip.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/files.h"

namespace passmill::server {
namespace {

UniqueFd listenOn(const sockaddr* address, socklen_t size) {
  UniqueFd fd(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) return fd;
  const int yes = 1;
  const int no = 0;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  if (bind(fd.get(), address, size) != 0 || listen(fd.get(), SOMAXCONN) != 0) return {};
  return fd;
}

}  // namespace

UniqueFd listenOnPath(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.native().copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  return listenOn(reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

absl::StatusOr<std::vector<UniqueFd>> listenOnPort(const HostPort& address) {
  if (address.host.empty()) {
    // IPv6's wildcard has IPv4's addresses too.
    auto both = listenOnPort({.host = "[::]", .port = address.port});
    return both.ok() ? std::move(both) : listenOnPort({.host = "0.0.0.0", .port = address.port});
  }
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  std::vector<UniqueFd> sockets;
  std::string problem;
  for (const int family : {AF_INET, AF_INET6}) {
    addrinfo hints{};
    hints.ai_family = family;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
      if (problem.empty()) problem = gai_strerror(error);
      continue;
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> own(found, freeaddrinfo);
    for (; found != nullptr; found = found->ai_next) {
      // An IPv6 address has its port in the same place.
      reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_port =
          htons(sockets.empty() ? address.port.value_or(0) : portOf(sockets.front()));
      if (UniqueFd fd = listenOn(found->ai_addr, found->ai_addrlen)) {
        sockets.push_back(std::move(fd));
        continue;
      }
      // Its clients would reach two programs by one name.
      if (errno == EADDRINUSE && sockets.empty()) return absl::UnavailableError(lastError());
      problem = lastError();
    }
  }
  if (sockets.empty()) return absl::UnavailableError(problem);
  return sockets;
}

uint16_t portOf(const UniqueFd& socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace passmill::server
