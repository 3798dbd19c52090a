// The names of the private daemons' sockets: VERSION-CACHE-SETUP.sock, where CACHE is a hash of the
// cache folder and SETUP one of all else that shapes a daemon. Daemons whose names differ only in
// SETUP are siblings.
#pragma once

#include <filesystem>
#include <vector>

namespace passmill {

// The sockets of this one's siblings. Some may be left from daemons that were killed.
std::vector<std::filesystem::path> siblingSockets(const std::filesystem::path& socket);

}  // namespace passmill
