#pragma once

#include <functional>
#include <thread>

#include "server/rpc/watchdog.h"
#include "support/unique_fd.h"

namespace passmill::server {

// A thread that accepts a socket's connections, as the watchdog has room for them, and hands them
// over. gRPC's own would accept any number, and none ever again after it once found no descriptor.
std::jthread acceptConnections(UniqueFd socket, Watchdog& watchdog,
                               std::function<void(int connection)> hand_over);

}  // namespace passmill::server
