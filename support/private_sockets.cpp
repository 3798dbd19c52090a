#include "support/private_sockets.h"

#include <string>

namespace passmill {

namespace fs = std::filesystem;

std::vector<fs::path> siblingSockets(const fs::path& socket) {
  const std::string name = socket.filename();
  const std::string prefix = name.substr(0, name.rfind('-')) + '-';
  std::vector<fs::path> siblings;
  std::error_code error;
  for (fs::directory_iterator entry(socket.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    const std::string other = entry->path().filename();
    if (other != name && other.starts_with(prefix) && other.ends_with(".sock")) {
      siblings.push_back(entry->path());
    }
  }
  return siblings;
}

}  // namespace passmill
