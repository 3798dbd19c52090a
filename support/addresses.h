// The addresses that daemons listen on: unix:PATH and HOST:PORT.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace passmill {

struct HostPort {
  // A name, an IPv4 address, or an IPv6 address with its brackets. Empty in ":PORT".
  std::string host;
  std::optional<uint16_t> port;
};

// Nothing unless it is HOST, HOST:PORT or :PORT.
std::optional<HostPort> parseHostPort(std::string_view address);

// The name "localhost", in any case.
bool isLocalhost(const std::string& host);

// Whether the host is this machine by its very spelling: what a name resolves to can change.
bool isLoopback(const std::string& host);

// The path in "unix:PATH" or "unix://PATH". Empty for any other address.
std::filesystem::path unixSocketOf(const std::string& address);

// The address of a Unix socket for gRPC, which reads it as a URI.
std::string grpcAddressOf(const std::filesystem::path& socket_path);

// The process that accepts connections on this Unix socket, if one does. It is 0 if it cannot be
// told, as when our PID namespace does not contain it.
std::optional<pid_t> listenerOn(const std::filesystem::path& socket_path);

inline bool isListening(const std::filesystem::path& socket_path) {
  return listenerOn(socket_path).has_value();
}

}  // namespace passmill
