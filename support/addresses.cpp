#include "support/addresses.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>

#include "support/environment.h"
#include "support/unique_fd.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

// For "[ADDRESS]" or "[ADDRESS%INTERFACE]".
std::optional<in6_addr> ipv6Of(const std::string& host) {
  if (!host.starts_with('[') || !host.ends_with(']')) return std::nullopt;
  const std::string number = host.substr(1, std::min(host.find('%'), host.size() - 1) - 1);
  in6_addr address{};
  if (inet_pton(AF_INET6, number.c_str(), &address) != 1) return std::nullopt;
  return address;
}

bool isPartOfName(unsigned char c) {
  return (c < 0x80 && std::isalnum(c) != 0) || c == '.' || c == '_' || c == '-';
}

}  // namespace

std::optional<HostPort> parseHostPort(std::string_view address) {
  const size_t colon = address.ends_with(']') ? std::string_view::npos : address.rfind(':');
  HostPort parsed{.host = std::string(address.substr(0, colon)), .port = std::nullopt};
  if (address.empty() || !(std::ranges::all_of(parsed.host, isPartOfName) || ipv6Of(parsed.host))) {
    return std::nullopt;
  }
  if (colon == std::string_view::npos) return parsed;
  const auto [end, error] =
      std::from_chars(address.begin() + colon + 1, address.end(), parsed.port.emplace());
  if (error != std::errc() || end != address.end()) return std::nullopt;
  return parsed;
}

bool isLocalhost(const std::string& host) { return strcasecmp(host.c_str(), "localhost") == 0; }

bool isLoopback(const std::string& host) {
  if (isLocalhost(host)) return true;
  const std::optional<in6_addr> number =
      ipv6Of(host.starts_with('[') ? host : "[::ffff:" + host + "]");
  return number && (IN6_IS_ADDR_LOOPBACK(&*number) ||
                    (IN6_IS_ADDR_V4MAPPED(&*number) && number->s6_addr[12] == IN_LOOPBACKNET));
}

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
