#include "support/places.h"

#include <string>

#include "support/environment.h"

namespace passmill {

namespace fs = std::filesystem;

fs::path programFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

fs::path defaultCacheFolder() {
  if (const std::string named = settingVariable("PASSMILL_CACHE_DIR"); !named.empty()) {
    return fs::absolute(expandHome(named));
  }
  if (const fs::path xdg = environmentVariable("XDG_CACHE_HOME"); xdg.is_absolute()) {
    return xdg / "passmill";
  }
  const fs::path home = expandHome("~");
  return (home == "~" ? "/" : fs::absolute(home)) / ".cache/passmill";
}

}  // namespace passmill
