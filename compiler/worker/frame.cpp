#include "compiler/worker/frame.h"

#include <endian.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace passmill::worker {
namespace {

constexpr size_t kFirstReadBytes = size_t{1} << 20;

// Repeats `step`, which moves bytes from an offset on, until all `size` have moved.
template <class Step>
bool transfer(size_t size, const KeepWaiting& keep_waiting, Step step) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = step(done);
    if (moved > 0) {
      done += static_cast<size_t>(moved);
    } else if (moved == 0 || (errno != EINTR && errno != EAGAIN) ||
               (keep_waiting && !keep_waiting())) {
      return false;
    }
  }
  return true;
}

bool sendAll(int socket, const void* data, size_t size, const KeepWaiting& keep_waiting) {
  return transfer(size, keep_waiting, [&](size_t done) {
    return send(socket, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
  });
}

bool receiveAll(int socket, void* data, size_t size, const KeepWaiting& keep_waiting) {
  return transfer(size, keep_waiting, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, size - done, 0);
  });
}

}  // namespace

bool writeFrame(int socket, std::string_view payload, const KeepWaiting& keep_waiting) {
  return writeFrame(socket, payload, {}, keep_waiting);
}

bool writeFrame(int socket, std::string_view first, std::string_view second,
                const KeepWaiting& keep_waiting) {
  const size_t size = first.size() + second.size();
  const uint32_t length = htole32(static_cast<uint32_t>(size));
  return size <= kMaxFrameBytes && sendAll(socket, &length, sizeof length, keep_waiting) &&
         sendAll(socket, first.data(), first.size(), keep_waiting) &&
         sendAll(socket, second.data(), second.size(), keep_waiting);
}

std::optional<std::string> readFrame(int socket, const KeepWaiting& keep_waiting,
                                     const MakeRoom& make_room) {
  uint32_t header = 0;
  if (!receiveAll(socket, &header, sizeof header, keep_waiting)) return std::nullopt;
  const size_t length = le32toh(header);
  if (length > kMaxFrameBytes || (make_room && !make_room(length))) return std::nullopt;

  std::string payload;
  if (make_room) payload.reserve(length);
  while (payload.size() < length) {
    const size_t have = payload.size();
    payload.resize(std::min(length, std::max(kFirstReadBytes, 8 * have)));
    if (!receiveAll(socket, &payload[have], payload.size() - have, keep_waiting)) {
      return std::nullopt;
    }
  }
  return payload;
}

}  // namespace passmill::worker
