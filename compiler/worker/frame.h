// Frames on a stream socket: a 32-bit little-endian length, then that many bytes.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace passmill::worker {

// The descriptors that a worker is started with.
inline constexpr int kSocketFd = 3;
inline constexpr int kBreadcrumbFd = 4;

// The most that a protobuf message can hold.
inline constexpr size_t kMaxFrameBytes = (size_t{1} << 31) - 1;

// Asked each time the socket's send or receive timeout passes. False gives up.
using KeepWaiting = std::function<bool()>;

// Returns false if the peer is gone, the payload is too large or `keep_waiting` gave up.
bool writeFrame(int socket, std::string_view payload, const KeepWaiting& keep_waiting = {});

// The same, for a payload in two pieces.
bool writeFrame(int socket, std::string_view first, std::string_view second,
                const KeepWaiting& keep_waiting);

// Asked with a frame's length, before it is read. False gives up.
using MakeRoom = std::function<bool(size_t bytes)>;

// Returns nothing if the peer is gone, the frame is too large or `keep_waiting` gave up. Memory
// grows with the bytes that arrive, not with the length that the peer claims.
std::optional<std::string> readFrame(int socket, const KeepWaiting& keep_waiting = {},
                                     const MakeRoom& make_room = {});

}  // namespace passmill::worker
