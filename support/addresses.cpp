#include "support/addresses.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cctype>
#include <cerrno>

#include "support/environment.h"
#include "support/unique_fd.h"

namespace passmill {

namespace fs = std::filesystem;

fs::path unixSocketOf(const std::string& address) {
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) return expandHome(address.substr(scheme.size()));
  }
  return {};
}

std::string grpcAddressOf(const fs::path& socket_path) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string address = "unix:";
  for (const unsigned char c : socket_path.lexically_normal().string()) {
    if (std::isalnum(c) != 0 || c == '/') {
      address += static_cast<char>(c);
    } else {
      address += {'%', kDigits[c / 16], kDigits[c % 16]};
    }
  }
  return address;
}

bool isLoopback(const std::string& host) {
  in_addr ipv4{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 &&
          ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET);
}

std::optional<pid_t> listenerOn(const fs::path& socket_path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  socket_path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  const UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // EAGAIN is a listener whose backlog is full.
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno != EAGAIN) {
    return std::nullopt;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

}  // namespace passmill
