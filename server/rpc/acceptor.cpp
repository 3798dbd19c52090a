#include "server/rpc/acceptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>

namespace passmill::server {

std::jthread acceptConnections(UniqueFd socket, Watchdog& watchdog,
                               std::function<void(int connection)> hand_over) {
  return std::jthread([socket = std::move(socket), &watchdog,
                       hand_over = std::move(hand_over)](const std::stop_token& stop) {
    // In gVisor, shutting a socket down does not wake the thread that waits on it.
    const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
    const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
    std::array<pollfd, 2> events = {{{socket.get(), POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
    fcntl(socket.get(), F_SETFL, O_NONBLOCK);
    while (!stop.stop_requested()) {
      poll(events.data(), events.size(), -1);
      const int connection =
          watchdog.makeRoomForConnection()
              ? accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)
              : -1;
      if (connection >= 0) {
        hand_over(connection);
      } else {
        // Out of room, descriptors or memory. The connection waits in the backlog.
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    }
  });
}

}  // namespace passmill::server
