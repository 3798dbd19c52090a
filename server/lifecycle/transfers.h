#pragma once

#include <atomic>
#include <cstdint>

namespace passmill::server {

// Counts the chunks that streams have received and sent. It tells a slow client from a stalled one.
inline std::atomic<uint64_t> chunks_moved = 0;

}  // namespace passmill::server
