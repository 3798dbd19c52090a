#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <vector>

#include "support/addresses.h"
#include "support/unique_fd.h"

namespace passmill::server {

// A Unix socket at this path, whose permissions follow the umask. Null, with errno, on failure.
UniqueFd listenOnPath(const std::filesystem::path& path);

// A socket for each of the host's addresses that this machine has, IPv4's first, all with one port.
// No host means every address.
absl::StatusOr<std::vector<UniqueFd>> listenOnPort(const HostPort& address);

uint16_t portOf(const UniqueFd& socket);

}  // namespace passmill::server
