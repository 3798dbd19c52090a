// The addresses that daemons listen on: unix:PATH and HOST:PORT.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

namespace passmill {

// The path in "unix:PATH" or "unix://PATH". Empty for any other address.
std::filesystem::path unixSocketOf(const std::string& address);

// The address of a Unix socket for gRPC, which reads it as a URI.
std::string grpcAddressOf(const std::filesystem::path& socket_path);

// Whether the host of a HOST:PORT is this machine by its very spelling.
bool isLoopback(const std::string& host);

// The process that accepts connections on this Unix socket, if one does. It is 0 if it cannot be
// told, as when our PID namespace does not contain it.
std::optional<pid_t> listenerOn(const std::filesystem::path& socket_path);

inline bool isListening(const std::filesystem::path& socket_path) {
  return listenerOn(socket_path).has_value();
}

}  // namespace passmill
