#include "client/launcher/run/source_stamps.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

namespace passmill::launcher {

StampedPtx stampSources(std::string_view ptx) {
  StampedPtx stamped;
  size_t copied = 0;
  for (size_t at = ptx.find(".file"); at != std::string_view::npos;
       at = ptx.find(".file", at + 1)) {
    const size_t open = ptx.find_first_not_of(" \t0123456789", at + sizeof ".file" - 1);
    if (open == std::string_view::npos || ptx[open] != '"') continue;
    // To ptxas, a backslash is a character like any other.
    const size_t close = ptx.find_first_of("\"\n", open + 1);
    if (close == std::string_view::npos || ptx[close] != '"') continue;
    const std::string path(ptx.substr(open + 1, close - open - 1));
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    const std::string_view rest = ptx.substr(close + 1);
    // It takes a time of 0 for none.
    stamped.usable &= status.st_mtime > 0 && rest.starts_with('\n');
    stamped.has_relative_path |= !path.starts_with('/');
    stamped.text.append(ptx.substr(copied, close + 1 - copied));
    absl::StrAppend(&stamped.text, ", ", status.st_mtime, ", ", status.st_size);
    at = close;
    copied = close + 1;
  }
  stamped.text.append(ptx.substr(copied));
  return stamped;
}

}  // namespace passmill::launcher
