#pragma once

#include <cstddef>
#include <string_view>

namespace passmill {

// Calls `send` with each piece of `bytes`, until it returns false. The pieces are small enough
// that even a slow network moves one every second, which tells the other side that it is alive.
template <class Send>
bool sendInChunks(std::string_view bytes, const Send& send) {
  constexpr size_t kChunkBytes = size_t{256} << 10;
  for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
    if (!send(bytes.substr(offset, kChunkBytes))) return false;
  }
  return true;
}

}  // namespace passmill
